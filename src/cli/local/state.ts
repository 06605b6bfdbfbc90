import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as z from 'zod';
import { CliError, hasCode } from '../errors.ts';
import { readJson } from '../files.ts';
import { newAdminToken } from '../tokens.ts';
import { makePrivateDir, writePrivateFile } from './private-files.ts';
import { writerIsAlive } from './running.ts';

const Saved = z.object({
  admin_token: z.string(),
  api_key: z.string().optional(),
  /** The last version that `iop dev` itself published; a later one is somebody's own work. */
  catalog_version: z.int().default(0),
});
type Saved = z.output<typeof Saved>;

/** Two runtimes on one folder would corrupt its databases, so each holds this until it exits. */
function lock(dir: string): void {
  const file = join(dir, 'dev.pid');
  try {
    writeFileSync(file, String(process.pid), { flag: 'wx' });
    process.once('exit', () => rmSync(file, { force: true }));
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error;
    const holder = Number(readFileSync(file, 'utf8'));
    if (writerIsAlive(holder, file)) {
      throw new CliError(
        `Another \`iop dev\` (process ${holder}) is already running on the state in ${dir}.`,
        `Stop it, or give this one its own with --state. If that process is something else, delete ${file}.`,
      );
    }
    rmSync(file, { force: true });
    lock(dir);
  }
}

/** The state folder of one `iop dev`. */
export class DevState {
  /** KV and the Durable Objects. */
  readonly dataDir: string;
  saved: Saved;
  readonly #file: string;

  constructor(dir: string) {
    makePrivateDir(dir);
    lock(dir);
    this.dataDir = resolve(dir, 'data');
    this.#file = join(dir, 'dev.json');
    this.saved = existsSync(this.#file)
      ? readJson(this.#file, Saved)
      : { admin_token: newAdminToken(), catalog_version: 0 };
    this.save({});
  }

  save(changes: Partial<Saved>): void {
    this.saved = { ...this.saved, ...changes };
    writePrivateFile(this.#file, `${JSON.stringify(this.saved, null, 2)}\n`);
  }
}
