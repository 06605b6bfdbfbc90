import { existsSync } from 'node:fs';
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

function writeRunner({ backends }: Draft, { output, runnerOutput, force }: OutputOptions): Partial<Written> {
  if (backends.size === 0) return {};
  const path = runnerOutput ?? join(dirname(output), RUNNER_FILE);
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

/** Writes a catalog and its runner's file, or neither if one is invalid or in the way. */
export function writeDraft(draft: Draft, options: OutputOptions): Written {
  const { output, force } = options;
  const catalog = catalogOf(draft);
  if (!force && existsSync(output)) throw alreadyExists(output);
  // The runner's first, so that an `iop dev` that is watching never has the catalog without it.
  const runner = writeRunner(draft, options);
  writeNewFile(output, catalogText(draft), force);
  return { file: output, catalog, ...runner };
}

export function printWritten({ file, catalog, runner_file, runner }: Written): void {
  const flag = (name: string, path: string | undefined, usual: string): string =>
    path && path !== usual ? ` ${name} ${shellWord(path)}` : '';
  const flags = flag('--config', file, CATALOG_FILE) + flag('--runner', runner_file, RUNNER_FILE);
  if (runner) print(`Wrote ${runner_file}: ${countEntries({ backend: runner.backends })}.`);
  print(`Wrote ${file}: ${summarize(catalog)}. Serve it with \`iop dev${flags}\`.`);
}
