import type { Command } from 'commander';
import type { RunnerInfo } from '../../protocol/admin/runners.ts';
import { formatTime } from '../format.ts';
import { connect, connectToChange } from '../gateway.ts';
import { examples } from '../help.ts';
import { type JsonOption, note, print, show } from '../output.ts';
import { printTable } from '../table.ts';
import { parseList } from '../values/list.ts';

function stateOf({ connections }: RunnerInfo): string {
  if (connections.length === 0) return 'offline';
  return connections.every(({ draining }) => draining) ? 'draining' : 'online';
}

function servingOf({ connections }: RunnerInfo): string | undefined {
  const served = connections.flatMap(({ provider, tunnel, backends }) =>
    tunnel
      ? [`tunnel to ${provider}`]
      : backends.map(({ name, busy, slots, down }) => `${name} ${down ? 'down' : `${busy}/${slots}`}`),
  );
  return served.join(', ') || undefined;
}

async function create(name: string, options: JsonOption & { provider: string[] }): Promise<void> {
  const gateway = connectToChange();
  const runner = await gateway.call('createRunner', { body: { name, providers: options.provider } });
  show(options, runner, ({ token }) => {
    print(token);
    note(`That is the token of ${name}, shown only now. On the runner's machine:`);
    note(`  IOP_URL=${gateway.url} IOP_RUNNER_TOKEN=... iop runner`);
  });
}

async function list(options: JsonOption): Promise<void> {
  show(options, await connect().call('listRunners'), ({ runners }) => {
    if (runners.length === 0) return print('There are no runners. Add one with `iop runners create`.');
    printTable(runners, [
      { title: 'NAME', cell: ({ name }) => name },
      { title: 'STATE', cell: stateOf, style: (runner) => (stateOf(runner) === 'online' ? 'green' : 'yellow') },
      { title: 'PROVIDERS', cell: ({ providers }) => providers.join(', ') },
      { title: 'VERSION', cell: ({ connections }) => connections[0]?.version },
      { title: 'CREATED', cell: ({ created_at }) => formatTime(created_at) },
      { title: 'SERVING (BUSY/SLOTS)', cell: servingOf },
    ]);
  });
}

async function revoke(name: string, options: JsonOption): Promise<void> {
  const revoked = await connectToChange().call('revokeRunner', { params: { name } });
  show(options, revoked, () => print(`Revoked the runner ${name} and closed its connections.`));
}

export function define(command: Command): void {
  command
    .command('create')
    .description('Make a runner token, and print it once')
    .argument('<name>')
    .requiredOption('--provider <names...>', 'the providers that it may serve', parseList)
    .option('--json', 'print JSON')
    .action(create);
  command.command('list').description('List runners and their connections').option('--json', 'print JSON').action(list);
  command
    .command('revoke')
    .description('Revoke a token and close its connections')
    .argument('<name>')
    .option('--json', 'print JSON')
    .action(revoke);
  examples(command, 'iop runners create mac-mini --provider office', 'iop runners list', 'iop runners revoke mac-mini');
}
