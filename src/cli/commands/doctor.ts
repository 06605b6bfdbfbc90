import type { Command } from 'commander';
import { printChecks, runChecks } from '../checks.ts';
import { connect } from '../gateway.ts';
import { examples } from '../help.ts';
import { type JsonOption, show } from '../output.ts';

async function doctor(options: JsonOption): Promise<void> {
  const checks = await runChecks(connect());
  show(options, { checks }, () => printChecks(checks));
  if (checks.some(({ result }) => result === 'fail')) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .description('Check each hop from the gateway to each provider, with one short call. Exits 1 if a check fails.')
    .option('--json', 'print JSON')
    .action(doctor);
  examples(command, 'iop doctor');
}
