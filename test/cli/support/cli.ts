import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { afterAll, expect, vi } from 'vitest';
import { ADMIN_TOKEN, temporaryDir } from '../../support/gateway.ts';
import { send, until } from '../../support/http.ts';

export const ROOT = join(import.meta.dirname, '../../..');
export const BIN = join(ROOT, 'bin/iop.js');
export const sample = (name) => join(ROOT, 'test/cli/samples', name);

// Each step of these tests is a process of its own.
vi.setConfig({ testTimeout: 120_000 });
const PATIENCE_MS = 90_000;

const folders = [];
const children = [];
afterAll(async () => {
  for (const child of children) child.kill();
  await Promise.all(children);
  for (const dir of folders) rmSync(dir, { recursive: true, force: true });
});

/** A temporary folder holding `files`, by name. */
export function folder(files = {}) {
  const dir = temporaryDir();
  folders.push(dir);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return dir;
}

/** The project's files as a clone has them, uncommitted changes included, with links to the installed packages. */
export function copyOfProject() {
  const dir = folder();
  const listed = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  for (const file of String(listed).split('\0')) {
    if (!file || !existsSync(join(ROOT, file))) continue;
    mkdirSync(dirname(join(dir, file)), { recursive: true });
    cpSync(join(ROOT, file), join(dir, file));
  }
  mkdirSync(join(dir, 'node_modules'));
  for (const name of readdirSync(join(ROOT, 'node_modules')).filter((entry) => !entry.startsWith('.'))) {
    symlinkSync(join(ROOT, 'node_modules', name), join(dir, 'node_modules', name));
  }
  cpSync(join(dir, 'package-lock.json'), join(dir, 'node_modules/.installed-lock'));
  return dir;
}

/** Starts a program with none of the developer's own settings. The result can be awaited, and read while it runs. */
export function run(file, args, { cwd = folder(), env, input = '', detached = false } = {}) {
  const { PATH, HOME, TMPDIR } = process.env;
  const options = { cwd, env: { PATH, HOME, TMPDIR, TZ: 'UTC', ...env }, extendEnv: false, reject: false, detached };
  const child = execa(file, args, input === null ? options : { ...options, input });
  children.push(child);
  const seen = { stdout: '', stderr: '', exited: false };
  child.then(() => (seen.exited = true));
  for (const stream of ['stdout', 'stderr']) child[stream].on('data', (text) => (seen[stream] += text));
  const prints = (stream, text) =>
    until(
      `${text} on ${stream}`,
      () => {
        if (seen[stream].includes(text)) return true;
        if (seen.exited) throw new Error(`It exited without printing ${text}:\n${seen.stderr}`);
      },
      PATIENCE_MS,
    );
  return Object.assign(child, { seen, prints });
}

/** `args` is a list, or a line with no spaces inside its words. */
export function iop(args, { bin = BIN, ...options } = {}) {
  return run(process.execPath, [bin, ...(typeof args === 'string' ? args.split(' ') : args)], options);
}

export async function jsonOf(command) {
  const { exitCode, stdout, stderr } = await command;
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}

/** What a command that must fail said, which is never a stack trace. */
export async function failureOf(command, expectedCode = 1) {
  const { exitCode, stdout, stderr } = await command;
  expect(exitCode, stdout + stderr).toBe(expectedCode);
  expect(stderr).not.toMatch(/^\s+at /m);
  return stderr;
}

export const against = (gateway, env = {}) => ({ env: { IOP_URL: gateway.url, IOP_ADMIN_TOKEN: ADMIN_TOKEN, ...env } });

/** `iop dev --json` on a free port, once it is ready. */
export async function startDev(flags = [], options = {}) {
  const child = iop(['dev', '--port', '0', '--json', ...flags], options);
  await child.prints('stdout', '\n');
  const ready = JSON.parse(child.seen.stdout);
  return {
    ...ready,
    child,
    chat: (model, fields = {}) =>
      send(`${ready.url}/v1/chat/completions`, {
        headers: { authorization: `Bearer ${ready.api_key}` },
        body: { model, messages: [{ role: 'user', content: 'hi' }], ...fields },
      }),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return child;
    },
  };
}

export const catalogText = (url, { model = 'm', provider = '' } = {}) => `
[providers.p]
type = "openai"
url = "${url}"
${provider}

[models.${model}]
targets = [{ provider = "p", model = "served" }]
`;
