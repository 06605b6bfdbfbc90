import type { Command } from 'commander';
import { CliError } from '../errors.ts';
import { formatUsd, plural } from '../format.ts';
import { connectToChange } from '../gateway.ts';
import { type JsonOption, print, show, warn } from '../output.ts';
import { parseAmount, parseCount } from '../values/number.ts';

const signed =
  (parse: (text: string) => number) =>
  (text: string): number =>
    /^\s*[-−]/.test(text) ? -parse(text.trim().slice(1)) : parse(text);

const spell = (tokens: number, usd: number): string => `${plural(tokens, 'token')} and ${formatUsd(usd)}`;

async function credit(name: string, options: JsonOption & { tokens?: number; usd?: number }): Promise<void> {
  const { tokens = 0, usd = 0 } = options;
  if (!tokens && !usd) throw new CliError('There is nothing to credit.', 'Give --tokens, --usd or both.');
  const result = await connectToChange().call('creditKey', { params: { name }, body: { tokens, usd } });
  const { credited, key } = result;
  show(options, result, () => {
    print(`Credited ${name} with ${spell(credited.tokens, credited.usd)}.`);
    print(`It has now spent ${spell(key.spent_tokens, key.spent_usd)}${key.period ? ` this ${key.period}` : ''}.`);
  });
  if (credited.tokens < tokens || credited.usd < usd - 1e-9)
    warn('a credit stops at what the key has spent on requests that have ended.');
}

export function defineCredit(keys: Command): void {
  keys
    .command('credit')
    .description("Correct a key's spending in this period")
    .argument('<name>')
    .option('--tokens <n>', 'tokens to take off; a negative number adds them', signed(parseCount))
    .option('--usd <amount>', 'USD to take off; a negative amount adds it', signed(parseAmount))
    .option('--json', 'print {"credited","key"}')
    .action(credit);
}
