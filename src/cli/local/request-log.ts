import * as z from 'zod';
import { Outcome, Source } from '../../protocol/record.ts';
import { outcomeStyle, requestLine } from '../ledger/describe.ts';
import { note } from '../output.ts';

/** The line that the Worker logs as each request ends. */
const RequestEvent = z.object({
  event: z.literal('request'),
  id: z.string(),
  key: z.string(),
  endpoint: z.string(),
  model: z.string().nullable(),
  provider: z.string().nullable(),
  status: z.number().nullable(),
  outcome: Outcome,
  error: z.string().optional(),
  total_ms: z.number().nullable(),
  input_tokens: z.number().nullable(),
  output_tokens: z.number().nullable(),
  tokens_source: Source,
});

function requestEvent(message: string): z.output<typeof RequestEvent> | undefined {
  try {
    return RequestEvent.parse(JSON.parse(message));
  } catch {
    return undefined;
  }
}

export function printWorkerLog(level: string, message: string): void {
  // This is how the runtime reports a connection that IOP broke on purpose. The request's own line says why.
  if (message.includes("The provider's reply was cut.")) return;
  const event = requestEvent(message);
  if (!event) {
    note(`worker: ${message.trimEnd()}`, level === 'error' ? 'red' : 'dim');
    return;
  }
  const { input_tokens, output_tokens, tokens_source: source, total_ms, error } = event;
  const line = requestLine(new Date().toLocaleTimeString('en-GB'), {
    ...event,
    usage: { input_tokens: { value: input_tokens, source }, output_tokens: { value: output_tokens, source } },
    timing: { total_ms },
    error: error ? { code: error } : null,
  });
  note(line, outcomeStyle(event.outcome));
}
