import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { AdminOutput } from '../../client/admin.ts';
import { CliError } from '../errors.ts';
import { plural } from '../format.ts';
import { connectToChange, type Gateway } from '../gateway.ts';
import { examples } from '../help.ts';
import { type JsonOption, print, show } from '../output.ts';
import { withProgress } from '../progress.ts';
import { parseSpan } from '../values/time.ts';

const POLL_INTERVAL_MS = 500;

type DrainState = AdminOutput<'drainProvider'>;

function drainAndWait(gateway: Gateway, name: string, timeoutS: number): Promise<DrainState> {
  const deadline = Date.now() + timeoutS * 1000;
  return withProgress(`Waiting for the open requests of ${name}`, async (relabel) => {
    for (;;) {
      const state = await gateway.call('drainProvider', { params: { name } });
      if (state.quiet) return state;
      const open = plural(state.running, 'open request');
      if (Date.now() >= deadline) {
        const rest = state.running ? `still has ${open}` : 'some isolates may not know that for a few more seconds';
        throw new CliError(`${name} is drained, but ${rest}.`, 'Wait again.');
      }
      relabel(state.running ? `Waiting for ${open} on ${name}` : 'Waiting for every isolate to hear of the drain');
      await sleep(POLL_INTERVAL_MS);
    }
  });
}

async function drain(name: string, options: JsonOption & { wait?: boolean; timeout?: number }): Promise<void> {
  const gateway = connectToChange();
  const state = await (options.wait || options.timeout !== undefined
    ? drainAndWait(gateway, name, options.timeout ?? Number.POSITIVE_INFINITY)
    : gateway.call('drainProvider', { params: { name } }));
  show(options, state, ({ running }) =>
    print(
      `${name} is drained, with ${plural(running, 'open request')}. Undo it with \`iop providers resume ${name}\`.`,
    ),
  );
}

async function resume(name: string, options: JsonOption): Promise<void> {
  const state = await connectToChange().call('resumeProvider', { params: { name } });
  show(options, state, () => print(`${name} takes requests again.`));
}

export function define(command: Command): void {
  command
    .command('drain')
    .description('Send a provider no new requests, and let open ones finish')
    .argument('<name>')
    .option('--wait', 'return only when nothing is open on it, and nothing more can reach it')
    .option('--timeout <span>', 'wait, but fail after this long, like 10m', parseSpan)
    .option('--json', 'print JSON')
    .action(drain);
  command
    .command('resume')
    .description('Send a drained provider requests again')
    .argument('<name>')
    .option('--json', 'print JSON')
    .action(resume);
  examples(command, 'iop providers drain gpu-a --wait', 'iop providers resume gpu-a');
}
