import type { Command } from 'commander';
import { CATALOG_FILE, readCatalog, withCatalogArgument } from '../catalog/file.ts';
import { printPublication, publication, publish } from '../catalog/publish.ts';
import { connectToChange } from '../gateway.ts';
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
  const catalog = readCatalog(file ?? options.config ?? CATALOG_FILE);
  const gateway = connectToChange();
  if (options.dryRun) {
    const current = await gateway.call('getCatalog');
    show(options, publication(gateway.url, current, { ...current, catalog }), printPublication);
  } else {
    show(options, await publish(gateway, catalog, options.baseVersion), printPublication);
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
