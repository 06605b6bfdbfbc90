import { summarize } from '../catalog/file.ts';
import { print } from '../output.ts';
import { printFields } from '../table.ts';
import { shellWord } from '../values/shell.ts';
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
  if (models.length === 0) return;
  const body = JSON.stringify({ model: models[0], messages: [{ role: 'user', content: 'Hello' }] });
  const headers = `-H 'Authorization: Bearer ${dev.api_key}' -H 'Content-Type: application/json'`;
  print(`\nTry it:\n  curl ${dev.url}/v1/chat/completions ${headers} -d ${shellWord(body)}\n`);
}
