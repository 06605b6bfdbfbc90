import type { LedgerRecord } from '../../protocol/record.ts';

/** One line for each request, with nothing in it that the caller or the provider wrote but the model's name. */
export function logRequest(record: LedgerRecord): void {
  const { usage, timing } = record;
  console.log(
    JSON.stringify({
      event: 'request',
      id: record.id,
      key: record.key,
      endpoint: record.endpoint,
      model: record.model,
      provider: record.provider,
      status: record.status,
      outcome: record.outcome,
      error: record.error?.code,
      first_byte_ms: timing.first_byte_ms,
      total_ms: timing.total_ms,
      input_tokens: usage.input_tokens.value,
      output_tokens: usage.output_tokens.value,
      tokens_source: usage.total_tokens.source,
    }),
  );
}
