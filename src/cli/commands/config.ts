import type { Command } from 'commander';
import { stringify } from 'smol-toml';
import { printPublication, publication } from '../catalog/publish.ts';
import { CliError } from '../errors.ts';
import { formatTime } from '../format.ts';
import { connect, connectToChange } from '../gateway.ts';
import { examples } from '../help.ts';
import { type JsonOption, note, print, show } from '../output.ts';
import { printTable } from '../table.ts';
import { parseCount } from '../values/number.ts';

async function history(options: JsonOption): Promise<void> {
  show(options, await connect().call('listCatalogVersions'), ({ versions }) => {
    if (versions.length === 0) return print('No catalog has been published. Publish one with `iop apply`.');
    printTable(versions, [
      { title: 'VERSION', cell: ({ version }) => String(version), right: true },
      { title: 'PUBLISHED', cell: ({ published_at }) => formatTime(published_at) },
      { title: 'NOTE', cell: (entry) => entry.note },
    ]);
  });
}

async function showVersion(version: number | undefined, options: JsonOption): Promise<void> {
  const gateway = connect();
  const published = await (version
    ? gateway.call('getCatalogVersion', { params: { version: String(version) } })
    : gateway.call('getCatalog'));
  show(options, published, ({ catalog }) => print(`# Version ${published.version}\n${stringify(catalog).trimEnd()}`));
}

async function rollback(version: number | undefined, options: JsonOption): Promise<void> {
  const gateway = connectToChange();
  const current = await gateway.call('getCatalog');
  const to_version = version ?? current.version - 1;
  if (to_version < 1) throw new CliError('There is no earlier catalog to go back to.');
  const restored = await gateway.call('rollbackCatalog', { body: { base_version: current.version, to_version } });
  show(options, publication(gateway.url, current, restored), printPublication);
  note(`That is the catalog of version ${to_version}. Your file is unchanged, and the next apply publishes it again.`);
}

export function define(command: Command): void {
  command.command('history').description('List the published versions').option('--json', 'print JSON').action(history);
  command
    .command('show')
    .description('Print a published catalog as TOML')
    .argument('[version]', 'default: the current one', parseCount)
    .option('--json', 'print JSON')
    .action(showVersion);
  command
    .command('rollback')
    .description('Publish an earlier version again')
    .argument('[version]', 'default: the one before the current one', parseCount)
    .option('--json', 'print JSON')
    .action(rollback);
  examples(
    command,
    'iop config history',
    'iop config show 3 > iop.toml',
    'iop config rollback',
    'iop config rollback 3',
  );
}
