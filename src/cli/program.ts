import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { examples } from './help.ts';
import { paint } from './output.ts';

/** A file under commands/: it adds arguments, options and an action to the command that is named for it. */
interface CommandModule {
  define(command: Command): void;
}

type Entry = [name: string, summary: string, load: () => Promise<CommandModule>];

const GROUPS: Record<string, Entry[]> = {
  'Run:': [
    ['dev', 'Run a gateway on this machine', () => import('./commands/dev.ts')],
    ['runner', 'Serve models from this machine, dialling out to a gateway', () => import('./commands/runner.ts')],
    ['deploy', 'Deploy the gateway to Cloudflare, or upgrade it', () => import('./commands/deploy.ts')],
  ],
  'Configure:': [
    ['init', 'Write an iop.toml from running servers', () => import('./commands/init.ts')],
    ['import', 'Write an iop.toml from a LiteLLM config', () => import('./commands/import.ts')],
    ['check', 'Validate iop.toml and runner.toml', () => import('./commands/check.ts')],
    ['apply', 'Show what differs, and publish the catalog', () => import('./commands/apply.ts')],
    ['config', 'List, show and roll back published catalogs', () => import('./commands/config.ts')],
    ['secrets', "Set the deployed Worker's secrets", () => import('./commands/secrets.ts')],
    ['keys', 'Manage the keys that callers use', () => import('./commands/keys.ts')],
    ['runners', 'Manage runner tokens', () => import('./commands/runners.ts')],
    ['client', 'Print the settings for a client', () => import('./commands/client.ts')],
  ],
  'Operate:': [
    ['status', "Show each provider's health", () => import('./commands/status.ts')],
    ['doctor', 'Find the hop that fails, and its fix', () => import('./commands/doctor.ts')],
    ['smoke', 'Make the same call directly and through IOP, and compare', () => import('./commands/smoke.ts')],
    ['providers', 'Drain a provider, or resume it', () => import('./commands/providers.ts')],
    ['ledger', 'List, follow and export request records', () => import('./commands/ledger.ts')],
    ['usage', 'Sum requests, tokens and cost', () => import('./commands/usage.ts')],
    ['capture', 'Keep whole requests for a while, for diagnosis', () => import('./commands/capture.ts')],
  ],
};

/** The parser for one command line. Only the command that the line names is loaded, which keeps the start quick. */
export async function programFor(args: string[]): Promise<Command> {
  const program = new Command('iop')
    .description(manifest.description)
    .version(manifest.version)
    .enablePositionalOptions()
    .showHelpAfterError('Add --help to see the options and examples.')
    .configureOutput({ outputError: (text, write) => write(paint(text, 'red', process.stderr)) })
    .exitOverride();
  const wanted = args[0] === 'help' ? args[1] : args[0];
  for (const [group, entries] of Object.entries(GROUPS)) {
    for (const [name, summary, load] of entries) {
      const command = program.command(name).description(summary).summary(summary).helpGroup(group);
      if (name === wanted) (await load()).define(command);
    }
  }
  return examples(program, 'iop dev', 'iop init http://127.0.0.1:8000', 'iop deploy', 'iop keys create ci --rpm 60');
}
