import type { Command } from 'commander';
import { CATALOG_FILE, catalogSecrets, readCatalog, withCatalogArgument } from '../catalog/file.ts';
import { printPublication, publication, publish } from '../catalog/publish.ts';
import { CliError, reasonOf } from '../errors.ts';
import { connectToChange, refusalOf } from '../gateway.ts';
import { examples } from '../help.ts';
import { show } from '../output.ts';
import { parseCount } from '../values/number.ts';

interface Options {
  config?: string;
  dryRun?: boolean;
  baseVersion?: number;
  json?: boolean;
}

async function apply(file: string | undefined, options: Options): Promise<void> {
  const path = file ?? options.config ?? CATALOG_FILE;
  const catalog = readCatalog(path);
  const gateway = connectToChange();
  if (options.dryRun) {
    const current = await gateway.call('getCatalog');
    show(options, publication(gateway.url, current, { ...current, catalog }), printPublication);
    return;
  }
  try {
    show(options, await publish(gateway, catalog, options.baseVersion), printPublication);
  } catch (error) {
    if (!gateway.devKey || !catalogSecrets(catalog).some((name) => refusalOf(error)?.message.includes(name)))
      throw error;
    const next = `\`iop dev\` takes only the secrets that its own catalog names, so start it with --config ${path}.`;
    throw new CliError(reasonOf(error), next);
  }
}

export function define(command: Command): void {
  withCatalogArgument(command)
    .option('--dry-run', 'show the difference and publish nothing')
    .option('--base-version <n>', 'publish only if the gateway is still at this version', parseCount)
    .option('--json', 'print JSON')
    .action(apply);
  examples(command, 'iop apply', 'iop apply staging.toml --dry-run');
}
