import { type Command, InvalidArgumentError, Option } from 'commander';
import { type KeySettings, Priority } from '../../protocol/admin/keys.ts';
import { parseList } from '../values/list.ts';
import { parseAmount, parseCount } from '../values/number.ts';
import { parseFutureTime } from '../values/time.ts';

type SettingName = keyof KeySettings;

interface Setting<Value> {
  flags: string;
  help: string;
  parse(text: string): Value;
}

function parseModels(text: string): string[] {
  const models = parseList(text);
  if (models.length === 0) throw new InvalidArgumentError('Name at least one model.');
  return models;
}

function parsePeriod(text: string): 'day' | 'month' {
  const period = text.toLowerCase();
  if (period !== 'day' && period !== 'month') throw new InvalidArgumentError('Give day or month.');
  return period;
}

function parsePriority(text: string): Priority {
  const { data } = Priority.safeParse(text.toLowerCase());
  if (!data) throw new InvalidArgumentError('Give high, normal or low.');
  return data;
}

/** How each of a key's settings is spelled as text, on the command line and in an import alike. */
export const SETTINGS: { [Name in SettingName]: Setting<NonNullable<KeySettings[Name]>> } = {
  team: { flags: '--team <name>', help: 'the team that its usage counts for', parse: String },
  models: { flags: '--models <a,b>', help: 'the only models that it may use', parse: parseModels },
  rpm: { flags: '--rpm <n>', help: 'requests a minute', parse: parseCount },
  tpm: { flags: '--tpm <n>', help: 'tokens a minute', parse: parseCount },
  concurrency: { flags: '--concurrency <n>', help: 'requests at once', parse: parseCount },
  priority: { flags: '--priority <high|normal|low>', help: 'its class in the line for a slot', parse: parsePriority },
  budget_tokens: { flags: '--budget-tokens <n>', help: 'tokens that it may spend', parse: parseCount },
  budget_usd: { flags: '--budget-usd <n>', help: 'US dollars that it may spend', parse: parseAmount },
  period: { flags: '--period <day|month>', help: 'when its budgets start again, in UTC', parse: parsePeriod },
  expires_at: { flags: '--expires <time>', help: 'a date, a time, or a span like 90d', parse: parseFutureTime },
  principal_header: { flags: '--principal-header <name>', help: 'a header that names the end user', parse: String },
};

export function withSettingOptions(command: Command): Command {
  for (const { flags, help, parse } of Object.values(SETTINGS)) {
    // Boxed, since the option parser takes null for no value.
    command.option(flags, help, (text: string) => ({ value: text === 'none' ? null : parse(text) }));
  }
  return command;
}

/** The settings that the command line gave; `none` became null, which lifts one. */
export function givenSettings(command: Command): Partial<KeySettings> {
  const given = Object.entries(SETTINGS).flatMap(([name, { flags }]) => {
    const box = command.getOptionValue(new Option(flags).attributeName()) as { value: unknown } | undefined;
    return box ? [[name, box.value]] : [];
  });
  return Object.fromEntries(given);
}
