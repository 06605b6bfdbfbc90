import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CliError, reasonOf } from '../errors.ts';

/** Where the CLI keeps what belongs to the current folder. */
export const LOCAL_DIR = '.iop';

// Named one by one rather than as *, because --state may be a folder that also holds the user's own files.
const IGNORED = ['.gitignore', 'data', 'deploy', 'dev.json*', 'dev.pid', 'running'];

/** Makes a folder for state and tokens, which git then ignores. */
export function makePrivateDir(dir: string): void {
  try {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    const ignoreFile = join(dir, '.gitignore');
    if (!existsSync(ignoreFile)) writeFileSync(ignoreFile, IGNORED.map((name) => `/${name}\n`).join(''));
  } catch (error) {
    throw new CliError(`Cannot use the folder ${dir}: ${reasonOf(error)}.`);
  }
}

/** Replaces a file in one step, readable by its owner only. */
export function writePrivateFile(path: string, text: string): void {
  const draft = `${path}.${process.pid}.tmp`;
  writeFileSync(draft, text, { mode: 0o600 });
  renameSync(draft, path);
}
