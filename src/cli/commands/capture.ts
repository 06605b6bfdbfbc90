import { type Command, Option } from 'commander';
import type { AdminOutput } from '../../client/admin.ts';
import { formatNumber, formatTime, plural } from '../format.ts';
import { connect, connectToChange } from '../gateway.ts';
import { examples } from '../help.ts';
import { type DownloadOptions, download, withDownloadOptions } from '../ledger/download.ts';
import { type JsonOption, print, show } from '../output.ts';
import { parseSpan } from '../values/time.ts';

const MAX_DURATION_S = 86_400;

function printState({ rule, captured, bytes }: AdminOutput<'getCapture'>): void {
  const scope = [rule?.key && `the key ${rule.key}`, rule?.model && `the model ${rule.model}`].filter(Boolean);
  print(
    rule
      ? `Capturing whole prompts and replies of ${scope.join(' with ')} until ${formatTime(rule.until)}.`
      : 'Nothing is being captured.',
  );
  if (captured) {
    print(`${plural(captured, 'request')} held, ${formatNumber(bytes)} bytes. Read them with \`iop capture export\`.`);
  }
}

async function start(
  options: JsonOption & { key?: string; model?: string; for: number },
  command: Command,
): Promise<void> {
  const { key, model, for: duration_s } = options;
  if (!key && !model) command.error('error: say what to capture, with --key or --model');
  if (duration_s < 1 || duration_s > MAX_DURATION_S) command.error('error: --for must be between 1s and 24h');
  show(options, await connectToChange().call('startCapture', { body: { key, model, duration_s } }), printState);
}

async function stop(options: JsonOption & { purge?: boolean }): Promise<void> {
  const query = { purge: options.purge ? ('true' as const) : undefined };
  show(options, await connectToChange().call('stopCapture', { query }), printState);
}

async function status(options: JsonOption): Promise<void> {
  show(options, await connect().call('getCapture'), printState);
}

async function exportCapture(options: DownloadOptions): Promise<void> {
  await download(options, () => connect().call('exportCapture'));
}

export function define(command: Command): void {
  command
    .command('start')
    .description('Keep whole requests and replies for a while')
    .option('--key <name>', 'those of this key')
    .option('--model <name>', 'those for this model')
    .addOption(new Option('--for <span>', 'how long, up to 24h').argParser(parseSpan).default(1800, '30m'))
    .option('--json', 'print JSON')
    .action(start);
  command
    .command('stop')
    .description('Stop capturing')
    .option('--purge', 'also delete what was captured')
    .option('--json', 'print JSON')
    .action(stop);
  command.command('status').description('Show what is being captured').option('--json', 'print JSON').action(status);
  withDownloadOptions(command.command('export').description('Write what was captured, as JSON lines'))
    .option('--json', 'changes nothing: the output is always JSON')
    .action(exportCapture);
  examples(
    command,
    'iop capture start --key ci --for 30m',
    'iop capture export --output capture.jsonl',
    'iop capture stop --purge',
  );
}
