import { summarize } from '../catalog/file.ts';
import { print } from '../output.ts';
import { printFields } from '../table.ts';
import { curlLine } from '../values/shell.ts';
import type { RunningDev } from './running.ts';
import type { Served } from './session.ts';

export function printBanner(dev: RunningDev, { source, catalog }: Served, catalogFile: string): void {
  const origins = {
    file: `${catalogFile}, applied again on each save`,
    demo: 'a built-in demo with no real model, until there is an iop.toml: write one with `iop init`',
    applied: `the one last applied (${summarize(catalog)}), as there is no ${catalogFile}`,
  };
  const models = Object.keys(catalog.models);
  print('IOP is running. Ctrl-C stops it.\n', 'bold');
  printFields([
    ['Base URL', `${dev.url}/v1`],
    ['API key', dev.api_key],
    ['Console', `${dev.url}/console`],
    ['Admin token', dev.admin_token],
    ['Catalog', origins[source]],
    ['Models', models.join(', ')],
  ]);
  if (models[0]) print(`\nTry it:\n  ${curlLine(dev.url, models[0], dev.api_key)}\n`);
}
