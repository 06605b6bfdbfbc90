import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { execa } from 'execa';
import * as z from 'zod';
import { CliError } from '../errors.ts';

const SIGN_IN =
  'If it is about signing in: run `npx wrangler login`, or set CLOUDFLARE_API_TOKEN and CLOUDFLARE_ACCOUNT_ID.';

const SecretList = z.array(z.object({ name: z.string() }));
const DeployEntry = z.object({ type: z.literal('deploy'), targets: z.array(z.string()) });

function wranglerScript(): string {
  if (process.env.IOP_WRANGLER) return resolve(process.env.IOP_WRANGLER);
  return fileURLToPath(new URL('bin/wrangler.js', import.meta.resolve('wrangler/package.json')));
}

/** wrangler, run on one Worker's configuration in a private folder that is removed on exit. */
export class Wrangler {
  readonly #dir = mkdtempSync(join(tmpdir(), 'iop-deploy-'));
  readonly #outputFile = join(this.#dir, 'output.jsonl');

  constructor(config: Record<string, unknown>) {
    // The folder holds secrets during a deploy, and a signal's default action would leave it behind.
    process.once('exit', () => rmSync(this.#dir, { recursive: true, force: true }));
    process.once('SIGINT', () => process.exit(130)).once('SIGTERM', () => process.exit(143));
    writeFileSync(join(this.#dir, 'wrangler.json'), JSON.stringify(config));
  }

  /** The names of the Worker's secrets, or nothing if there is no such Worker yet. */
  async secretNames(): Promise<string[] | undefined> {
    const { failed, stdout, stderr } = await this.#run(['secret', 'list', '--format', 'json'], '');
    if (failed && /Worker ".*" not found/.test(stderr)) return undefined;
    if (failed) throw new CliError(`wrangler could not read the Worker:\n${stderr}`, SIGN_IN);
    // Any notices come before the list.
    return SecretList.parse(JSON.parse(stdout.slice(stdout.search(/^\[/m)))).map(({ name }) => name);
  }

  async putSecret(name: string, value: string): Promise<void> {
    const { failed, stderr } = await this.#run(['secret', 'put', name], value);
    if (failed) throw new CliError(`wrangler could not set ${name}:\n${stderr}`, SIGN_IN);
  }

  async dryRun(): Promise<void> {
    if ((await this.#run(['deploy', '--dry-run'])).failed)
      throw new CliError('wrangler refused the Worker; see above.');
  }

  /** Uploads the Worker and these secrets as one version, and gives its workers.dev address if it has one. */
  async deploy(secrets: Record<string, string>): Promise<string | undefined> {
    const file = join(this.#dir, 'secrets.json');
    writeFileSync(file, JSON.stringify(secrets), { mode: 0o600 });
    const { failed } = await this.#run(['deploy', ...(Object.keys(secrets).length ? ['--secrets-file', file] : [])]);
    rmSync(file);
    if (failed) throw new CliError('wrangler could not deploy; see above.', 'It is safe to run `iop deploy` again.');
    const lines = existsSync(this.#outputFile)
      ? readFileSync(this.#outputFile, 'utf8').split('\n').filter(Boolean)
      : [];
    const targets = lines.flatMap((line) => DeployEntry.safeParse(JSON.parse(line)).data?.targets ?? []);
    return targets.find((target) => /^https?:\/\/\S+$/.test(target));
  }

  /** Given `input`, it runs unseen; otherwise it has the terminal, on stderr, and may ask questions. */
  async #run(args: string[], input?: string): Promise<{ failed: boolean; stdout: string; stderr: string }> {
    const env = {
      WRANGLER_SEND_METRICS: 'false',
      WRANGLER_SEND_ERROR_REPORTS: 'false',
      WRANGLER_HIDE_BANNER: 'true',
      WRANGLER_OUTPUT_FILE_PATH: this.#outputFile,
    };
    const streams = input === undefined ? ({ stdio: ['inherit', 2, 2] } as const) : { input };
    const command = [wranglerScript(), ...args, '--config', join(this.#dir, 'wrangler.json')];
    const result = await execa(process.execPath, command, { cwd: this.#dir, env, reject: false, ...streams });
    const plain = (output: unknown): string => stripVTControlCharacters(String(output ?? '')).trim();
    return { failed: result.failed, stdout: plain(result.stdout), stderr: plain(result.stderr) };
  }
}
