import type { Command } from 'commander';
import type { ProviderStatus } from '../../protocol/admin/providers.ts';
import { formatMs } from '../format.ts';
import { connect } from '../gateway.ts';
import { examples } from '../help.ts';
import { type JsonOption, note, print, printable, type Style, show } from '../output.ts';
import { withProgress } from '../progress.ts';
import { printTable } from '../table.ts';

const STATE_STYLES = { up: 'green', drained: 'yellow', down: 'red' } as const satisfies Record<string, Style>;

function stateOf({ up, drained }: ProviderStatus): keyof typeof STATE_STYLES {
  if (drained) return 'drained';
  return up ? 'up' : 'down';
}

function printProviders(providers: ProviderStatus[]): void {
  printTable(providers, [
    { title: 'PROVIDER', cell: ({ name }) => name },
    { title: 'STATE', cell: stateOf, style: (provider) => STATE_STYLES[stateOf(provider)] },
    { title: 'REACHED BY', cell: ({ reached_by }) => reached_by },
    { title: 'LATENCY', cell: ({ latency_ms }) => formatMs(latency_ms), right: true },
    {
      title: 'RUNNING',
      cell: ({ running, waiting, max_concurrency }) =>
        `${Math.max(0, running - waiting)}${max_concurrency ? `/${max_concurrency}` : ''}`,
      right: true,
    },
    { title: 'WAITING', cell: ({ waiting }) => String(waiting), right: true },
    { title: 'MODELS', cell: ({ models }) => models.join(', ') },
  ]);
  for (const { name, up, detail } of providers)
    if (detail) print(printable(`${name}: ${detail}`), up ? 'yellow' : 'red');
}

async function status(options: JsonOption): Promise<void> {
  const gateway = connect();
  const report = await withProgress('Probing the providers', () => gateway.call('getStatus'));
  show(options, { url: gateway.url, ...report }, ({ catalog_version, providers }) => {
    print(`${gateway.url}, catalog version ${catalog_version}\n`);
    if (providers.length) printProviders(providers);
    else print('There are no providers. Publish a catalog with `iop apply`.');
  });
  if (report.providers.some((provider) => stateOf(provider) === 'down')) {
    note('Run `iop doctor` to find the hop that fails.');
    process.exitCode = 1;
  }
}

export function define(command: Command): void {
  command
    .description("Show each provider's health, as the gateway sees it. Exits 1 if one that is not drained is down.")
    .option('--json', 'print JSON')
    .action(status);
  examples(command, 'iop status', 'iop status --json');
}
