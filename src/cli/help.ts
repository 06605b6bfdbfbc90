import type { Command } from 'commander';

/** Ends a command's help with example lines, and that of each of its subcommands with those that call it. */
export function examples(command: Command, ...lines: string[]): Command {
  for (const subcommand of command.commands) {
    const own = lines.filter((line) => line.includes(`iop ${command.name()} ${subcommand.name()}`));
    if (own.length) examples(subcommand, ...own);
  }
  return command.addHelpText('after', `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`);
}
