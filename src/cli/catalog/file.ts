import { existsSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { Command } from 'commander';
import { Catalog, secretNames } from '../../protocol/catalog.ts';
import { CliError } from '../errors.ts';
import { readToml } from '../files.ts';
import { countEntries } from '../format.ts';
import { printable, warn } from '../output.ts';
import { catalogWarnings } from './warnings.ts';

export const CATALOG_FILE = 'iop.toml';
export const RUNNER_FILE = 'runner.toml';

/** Also prints the catalog's warnings, so that no command serves or publishes one without them. */
export function readCatalog(path: string, { mayBeEmpty = false } = {}): Catalog {
  if (!existsSync(path)) throw new CliError(`There is no ${path}.`, 'Write one with `iop init`, or name another file.');
  const catalog = readToml(path, Catalog);
  // An empty file is a save cut short or the wrong file, and publishing it would take every model away.
  if (!mayBeEmpty && isDeepStrictEqual(catalog, Catalog.parse({}))) {
    throw new CliError(`${path} has nothing in it.`, 'Add a [providers.NAME] table, or write one with `iop init`.');
  }
  for (const warning of catalogWarnings(catalog)) warn(printable(warning));
  return catalog;
}

/** Lets a command take the catalog as its argument or, as `dev` and `deploy` do, with --config. */
export function withCatalogArgument(command: Command): Command {
  return command
    .argument('[file]', `the catalog (default: ${CATALOG_FILE})`)
    .option('-c, --config <file>', 'the same, as an option');
}

export function catalogSecrets(catalog: Catalog): string[] {
  return [...new Set(Object.values(catalog.providers).flatMap(secretNames))];
}

export function summarize({ providers, models }: Catalog): string {
  return countEntries({ provider: providers, model: models });
}

/** The providers that cannot answer without a runner. */
export function runnerServed({ providers }: Catalog): string[] {
  const served = Object.entries(providers).filter(([, provider]) => provider.type === 'runner' || provider.via);
  return served.map(([name]) => name);
}
