import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { uptime } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { hasCode } from '../errors.ts';
import { readJson } from '../files.ts';
import { warn } from '../output.ts';
import { LOCAL_DIR, makePrivateDir, writePrivateFile } from './private-files.ts';

/** A file for each `iop dev` started in this folder, named for its process, wherever its state is. */
const RUNNING_DIR = join(LOCAL_DIR, 'running');

// A folder from elsewhere could hold such a file, and must not be able to send commands to another host.
const RunningDev = z.object({
  url: z.string().regex(/^http:\/\/127\.0\.0\.1:\d+$/),
  admin_token: z.string(),
  api_key: z.string(),
});
export type RunningDev = z.output<typeof RunningDev>;

/** Whether the process that wrote `file` lives. Ids are reused after a reboot, and by each start of a container. */
export function writerIsAlive(pid: number, file: string): boolean {
  const writtenAt = statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (!(pid > 0) || pid === process.pid || writtenAt < Date.now() - uptime() * 1000) return false;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return hasCode(error, 'EPERM');
  }
}

function announcements(): { file: string; alive: boolean }[] {
  const names = existsSync(RUNNING_DIR) ? readdirSync(RUNNING_DIR).filter((name) => name.endsWith('.json')) : [];
  return names.map((name) => {
    const file = join(RUNNING_DIR, name);
    return { file, alive: writerIsAlive(Number.parseInt(name, 10), file) };
  });
}

/** Lets the other commands in this folder find this process, until it exits. */
export function announce(dev: RunningDev): void {
  makePrivateDir(LOCAL_DIR);
  mkdirSync(RUNNING_DIR, { recursive: true });
  for (const { file, alive } of announcements()) if (!alive) rmSync(file, { force: true });
  const file = join(RUNNING_DIR, `${process.pid}.json`);
  writePrivateFile(file, JSON.stringify(dev));
  process.once('exit', () => rmSync(file, { force: true }));
}

export function findRunningDev(): RunningDev | undefined {
  const files = announcements().flatMap(({ file, alive }) => (alive ? [file] : []));
  const [newest] = files.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs);
  if (!newest) return undefined;
  const dev = readJson(newest, RunningDev);
  if (files.length > 1) warn(`${files.length} of \`iop dev\` run in this folder; using the newest, ${dev.url}.`);
  return dev;
}
