import { type Command, Option } from 'commander';
import type { RecordFilter } from '../../protocol/admin/ledger.ts';
import { Outcome } from '../../protocol/record.ts';
import { CliError } from '../errors.ts';
import { parsePastTime } from '../values/time.ts';

const DIMENSIONS = ['key', 'team', 'model', 'provider', 'workspace', 'principal'] as const;

export type UsageFilter = Pick<RecordFilter, 'since' | 'until' | (typeof DIMENSIONS)[number]>;

export interface RecordFilterOptions extends UsageFilter {
  tried?: string;
  task?: string;
  outcome?: Outcome;
  badToolCalls?: boolean;
}

export function withUsageFilters(command: Command): Command {
  command
    .option('--since <time>', 'from this UTC date, time or span ago, like 2027-01-31 or 7d', parsePastTime)
    .option('--until <time>', 'up to, and not including, this one', parsePastTime);
  for (const dimension of DIMENSIONS) command.option(`--${dimension} <name>`, `only this ${dimension}`);
  return command;
}

export function withRecordFilters(command: Command): Command {
  return withUsageFilters(command)
    .option('--tried <provider>', 'only requests that tried this provider, whoever served them')
    .option('--task <id>', 'only this metadata.task_id')
    .addOption(new Option('--outcome <outcome>', 'only this outcome').choices(Outcome.options))
    .option('--bad-tool-calls', 'only replies with a tool call whose arguments are not JSON');
}

export function usageFilter({
  since,
  until,
  key,
  team,
  model,
  provider,
  workspace,
  principal,
}: UsageFilter): UsageFilter {
  if (since && until && since >= until) {
    throw new CliError('--since must be earlier than --until.', '--until is not included: for one day, give the next.');
  }
  return { since, until, key, team, model, provider, workspace, principal };
}

export function recordFilter(options: RecordFilterOptions): RecordFilter {
  const { tried, task, outcome, badToolCalls } = options;
  return { ...usageFilter(options), tried, task_id: task, outcome, bad_tool_calls: badToolCalls ? 'true' : undefined };
}
