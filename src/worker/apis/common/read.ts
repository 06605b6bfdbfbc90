import type { ReplyNotes } from '../../observe/notes.ts';
import { type Fields, fields, list, text } from './fields.ts';
import { readUsage } from './usage.ts';

export function noteUsage(notes: ReplyNotes, value: unknown): void {
  const report = readUsage(value);
  if (report) notes.reports.total(report);
}

/** Only these are followed: any other field may be an echo of the request. */
const TOWARDS_MESSAGE = ['error', 'errors', 'message', 'msg', 'detail'];
const MAX_MESSAGE_DEPTH = 4;

const first = (value: unknown): unknown => (Array.isArray(value) ? value[0] : value);

function messageIn(value: unknown, depth: number): string | undefined {
  const item = first(value);
  if (typeof item !== 'object' || item === null || depth === 0) return text(item);
  const error = fields(item);
  // pydantic's message makes no sense without its field.
  const place = list(error.loc)
    .slice(0, 16)
    .filter((step) => typeof step !== 'object');
  if (place.length > 0 && text(error.msg)) return `${place.join('.')}: ${error.msg}`;
  // Beside a message, a bare `error` is only the name of a status.
  if (typeof error.error !== 'object' && text(error.message)) return text(error.message);
  for (const key of TOWARDS_MESSAGE) {
    const message = messageIn(error[key], depth - 1);
    if (message) return message;
  }
  return undefined;
}

/** An error in any of its shapes: nested, flat as in SGLang, a bare string as in Ollama, or in a list as in Gemini. */
export function noteError(notes: ReplyNotes, body: Fields): void {
  const outer = fields(first(body));
  const inner = first(outer.error ?? outer.errors);
  const error = typeof inner === 'object' && inner !== null ? fields(inner) : outer;
  const message = messageIn(body, MAX_MESSAGE_DEPTH) ?? JSON.stringify(body);
  notes.fail(text(error.code) ?? text(error.type) ?? 'provider_error', message);
}

export function isError(event: Fields): boolean {
  // A response's own `error` says how it ended, which is no failure of a call that reads it back.
  return (Boolean(event.error) && event.object !== 'response') || event.object === 'error' || event.type === 'error';
}
