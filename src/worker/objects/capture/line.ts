import { encodeText } from '../../bytes.ts';
import { requestTimeMs } from '../../ledger/request-id.ts';
import type { CapturedExchange } from '../../ledger/wire.ts';

/** A row holds 2 MB. */
export const MAX_LINE_BYTES = 1_900_000;

/** An exchange as it is exported. */
export interface CaptureLine {
  id: string;
  line: string;
  bytes: number;
}

export function lineOf(exchange: CapturedExchange): CaptureLine {
  const { id, key, model, request, response, truncated } = exchange;
  const started_at = new Date(requestTimeMs(id)).toISOString();
  const line = `${JSON.stringify({ id, started_at, key, model, request, response, truncated })}\n`;
  const bytes = encodeText(line).length;
  if (bytes <= MAX_LINE_BYTES) return { id, line, bytes };
  const half = (text: string): string => text.slice(0, text.length / 2);
  return lineOf({ ...exchange, request: half(request), response: half(response), truncated: true });
}
