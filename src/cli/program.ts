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
  'Run:': [],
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
