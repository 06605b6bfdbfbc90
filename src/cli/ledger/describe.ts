import type { LedgerRecord, Outcome, ToolCallTrace, Usage } from '../../protocol/record.ts';
import { formatCount, formatMs, formatNumber, formatTime, formatUsd, NOTHING } from '../format.ts';
import { note, printable, type Style } from '../output.ts';
import { type Field, printFields, printTable } from '../table.ts';

const ESTIMATE_NOTE = '~ marks a figure that is estimated, in whole or in part.';

export function outcomeStyle(outcome: Outcome): Style | undefined {
  if (outcome === 'ok') return undefined;
  return outcome === 'running' || outcome === 'cancelled' ? 'yellow' : 'red';
}

interface RequestSummary
  extends Pick<LedgerRecord, 'id' | 'status' | 'outcome' | 'key' | 'endpoint' | 'model' | 'provider'> {
  usage: Pick<Usage, 'input_tokens' | 'output_tokens'>;
  timing: { total_ms: number | null };
  error: { code: string } | null;
}

/** One request as a line of a live log, where columns cannot be sized in advance. */
export function requestLine(time: string, request: RequestSummary): string {
  const { id, status, outcome, key, endpoint, model, provider, usage, timing, error } = request;
  const parts = [
    time,
    `${status ?? NOTHING} ${outcome}${error ? ` (${error.code})` : ''}`,
    endpoint,
    `${model ?? NOTHING}${provider ? ` via ${provider}` : ''}`,
    `key ${key}`,
    `${formatCount(usage.input_tokens)} in, ${formatCount(usage.output_tokens)} out`,
    formatMs(timing.total_ms),
    id,
  ];
  return printable(parts.join('  '));
}

function noteEstimates(records: LedgerRecord[]): void {
  const estimated = records.some(({ usage }) => Object.values(usage).some(({ source }) => source === 'estimated'));
  if (estimated) note(ESTIMATE_NOTE, 'dim');
}

export function printRecords(records: LedgerRecord[]): void {
  printTable(records, [
    { title: 'ID', cell: ({ id }) => id },
    { title: 'STARTED', cell: ({ started_at }) => formatTime(started_at) },
    { title: 'KEY', cell: ({ key }) => key },
    { title: 'MODEL', cell: ({ model }) => model },
    { title: 'PROVIDER', cell: ({ provider }) => provider },
    { title: 'STATUS', cell: ({ status }) => status?.toString() },
    { title: 'OUTCOME', cell: ({ outcome }) => outcome, style: ({ outcome }) => outcomeStyle(outcome) },
    { title: 'IN', cell: ({ usage }) => formatCount(usage.input_tokens), right: true },
    { title: 'OUT', cell: ({ usage }) => formatCount(usage.output_tokens), right: true },
    { title: 'TOOK', cell: ({ timing }) => formatMs(timing.total_ms), right: true },
  ]);
  noteEstimates(records);
}

function toolCallText({ name, valid_json, arguments_length, preview }: ToolCallTrace): string {
  const verdict = valid_json === null ? 'unchecked' : `${valid_json ? 'valid' : 'INVALID'} JSON`;
  return `${name}: ${verdict}, length ${arguments_length}${preview ? `: ${preview}` : ''}`;
}

export function printRecord(record: LedgerRecord): void {
  const { timing, usage, metadata, cost_usd, kept, error } = record;
  const counts = Object.entries(usage).filter(([, { value }]) => value !== null);
  printFields([
    ['id', record.id],
    ['run', record.run_id],
    ['started', formatTime(record.started_at)],
    ['outcome', `${record.outcome}${record.status ? `, HTTP ${record.status}` : ''}`],
    ['finish reason', record.finish_reason],
    ['error', error && `${error.code}: ${error.message}`],
    ['key', record.key],
    ['team', record.team],
    ...Object.entries(metadata),
    ['user agent', record.user_agent],
    ['endpoint', `${record.endpoint}${record.stream ? ', streamed' : ''}`],
    ['model', record.model],
    ['served by', record.provider && `${record.provider}, as ${record.served_model} (${record.path})`],
    ...record.attempts.map(({ provider, model, status, error: code }, index): Field => {
      const place = model ? `${provider}, for the fallback ${model}` : provider;
      return [`attempt ${index + 1}`, `${place}: ${[status, code].filter(Boolean).join(' ') || 'no reply'}`];
    }),
    ['policy added', record.inserted.join(', ')],
    ['queued', formatMs(timing.queue_ms)],
    ['first byte', formatMs(timing.first_byte_ms)],
    ['total', formatMs(timing.total_ms)],
    ...counts.map(([name, count]): Field => [name.replaceAll('_', ' '), `${formatCount(count)} (${count.source})`]),
    ['cost', cost_usd.value === null ? null : `${formatCount(cost_usd, formatUsd)} (${cost_usd.source})`],
    ['reservation kept', kept && `${formatNumber(kept.tokens)} tokens, ${formatUsd(kept.usd)}`],
    ['request', record.preview.request],
    ['response', record.preview.response],
    ...record.tool_calls.map((call): Field => ['tool call', toolCallText(call)]),
    ...record.parse_errors.map(({ verdict, length, preview }): Field => {
      return ['parse error', `${verdict}, length ${length}${preview ? `: ${preview}` : ''}`];
    }),
  ]);
}
