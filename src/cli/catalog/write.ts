import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Command } from 'commander';
import { parse } from 'smol-toml';
import { Catalog } from '../../protocol/catalog.ts';
import { RunnerConfig } from '../../runner/config.ts';
import { CliError } from '../errors.ts';
import { alreadyExists, checked, readText, writeNewFile } from '../files.ts';
import { countEntries } from '../format.ts';
import { print } from '../output.ts';
import { shellWord } from '../values/shell.ts';
import { CATALOG_FILE, RUNNER_FILE, summarize } from './file.ts';
import { type DraftTable, tomlText } from './toml.ts';

const RUNNER_COMMENTS = ["The runner's backends. `iop dev` serves them; for a deployed gateway, `iop runner` does."];

export interface Draft {
  comments: string[];
  settings?: Record<string, unknown>;
  providers: Map<string, DraftTable>;
  models: Map<string, DraftTable>;
  /** For runner.toml, which is written only if there are any. */
  backends: Map<string, DraftTable>;
}

export interface Written {
  file: string;
  catalog: Catalog;
  runner_file?: string;
  runner?: RunnerConfig;
}

export interface OutputOptions {
  output: string;
  runnerOutput?: string;
  force?: boolean;
}

export function withOutputOptions(command: Command): Command {
  return command
    .option('-o, --output <file>', 'the catalog to write', CATALOG_FILE)
    .option('--runner-output <file>', `where Ollama's backends go (default: ${RUNNER_FILE} beside the catalog)`)
    .option('--force', 'replace the catalog, and the file that --runner-output names');
}

const catalogText = ({ comments, settings = {}, providers, models }: Draft): string =>
  tomlText(comments, settings, { providers, models });

/** The draft as `iop check` will read it. */
export function catalogOf(draft: Draft): Catalog {
  return checked('The catalog to write', Catalog, parse(catalogText(draft)));
}

const runnerPath = ({ output, runnerOutput }: OutputOptions): string =>
  runnerOutput ?? join(dirname(output), RUNNER_FILE);

/** By identity, since a link or another case of letters can name the same file. */
function isSameFile(first: string, second: string): boolean {
  if (!existsSync(first) || !existsSync(second)) return false;
  const [a, b] = [statSync(first, { bigint: true }), statSync(second, { bigint: true })];
  return a.dev === b.dev && a.ino === b.ino;
}

/** A way to put a file back as it is now. */
function restorerOf(path: string): () => void {
  if (!existsSync(path)) return () => rmSync(path, { force: true });
  const bytes = statSync(path).isFile() ? readFileSync(path) : undefined;
  return () => bytes && !bytes.equals(readFileSync(path)) && writeFileSync(path, bytes);
}

function writeRunner({ backends }: Draft, options: OutputOptions): Partial<Written> {
  const { output, runnerOutput, force } = options;
  if (backends.size === 0) return {};
  const path = runnerPath(options);
  if (resolve(path) === resolve(output)) throw new CliError(`The catalog and the backends cannot both go to ${path}.`);
  const text = tomlText(RUNNER_COMMENTS, {}, { backends });
  const runner = checked(`The backends for ${path}`, RunnerConfig, parse(text));
  // It may hold commands and tunnels that no draft has, so --force alone is not leave to replace it.
  const mayReplace = Boolean(force && runnerOutput);
  if (mayReplace || !existsSync(path)) writeNewFile(path, text, mayReplace);
  else if (readText(path) !== text) {
    const next = `Name another file with --runner-output, or replace it with --runner-output ${shellWord(path)} --force.`;
    throw new CliError(`${path} already exists, so nothing was written.`, next);
  }
  return { runner_file: path, runner };
}

/** Writes a catalog and its runner's file, or neither if one is invalid, in the way, or among the draft's `sources`. */
export function writeDraft(draft: Draft, options: OutputOptions, sources: string[] = []): Written {
  const { output, runnerOutput, force } = options;
  const source = [output, runnerOutput].find((path) => path && sources.some((each) => isSameFile(each, path)));
  if (source) throw new CliError(`${source} is being read, so nothing was written.`, 'Name another file to write.');
  const catalog = catalogOf(draft);
  if (!force && existsSync(output)) throw alreadyExists(output);
  const restoreRunner = draft.backends.size ? restorerOf(runnerPath(options)) : undefined;
  // The runner's first, so that an `iop dev` that is watching never has the catalog without it.
  const runner = writeRunner(draft, options);
  try {
    writeNewFile(output, catalogText(draft), force);
  } catch (error) {
    restoreRunner?.();
    throw error;
  }
  return { file: output, catalog, ...runner };
}

export function printWritten({ file, catalog, runner_file, runner }: Written): void {
  const flag = (name: string, path: string | undefined, usual: string): string =>
    path && path !== usual ? ` ${name} ${shellWord(path)}` : '';
  const flags = flag('--config', file, CATALOG_FILE) + flag('--runner', runner_file, RUNNER_FILE);
  if (runner) print(`Wrote ${runner_file}: ${countEntries({ backend: runner.backends })}.`);
  print(`Wrote ${file}: ${summarize(catalog)}. Serve it with \`iop dev${flags}\`.`);
}
