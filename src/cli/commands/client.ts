import { Argument, type Command } from 'commander';
import { CLIENTS } from '../clients.ts';
import { connect, currentUrl } from '../gateway.ts';
import { examples } from '../help.ts';
import { type JsonOption, note, print, show, warn } from '../output.ts';

const DEV_URL = 'http://127.0.0.1:8787';

/** Nothing if the catalog cannot be read: whoever sets up a client often has no admin token. */
async function firstModel(): Promise<string | undefined> {
  try {
    return Object.keys((await connect().call('getCatalog')).catalog.models)[0];
  } catch {
    return undefined;
  }
}

async function client(name: keyof typeof CLIENTS, options: JsonOption & { model?: string }): Promise<void> {
  const found = currentUrl();
  if (!found) warn(`IOP_URL is not set, so this is for \`iop dev\` at ${DEV_URL}.`);
  const connection = { url: found ?? DEV_URL, model: options.model ?? (await firstModel()) ?? 'MODEL' };
  show(options, { client: name, ...connection, ...CLIENTS[name](connection) }, ({ where, settings }) => {
    note(`${where}\n`, 'dim');
    print(settings.trimEnd());
  });
}

export function define(command: Command): void {
  command
    .addArgument(new Argument('<name>', 'the client').choices(Object.keys(CLIENTS)))
    .option('--model <name>', "the model to use (default: the catalog's first)")
    .option('--json', 'print JSON')
    .action(client);
  examples(command, 'iop client codex --model qwen', 'eval "$(iop client claude-code --model qwen)"');
}
