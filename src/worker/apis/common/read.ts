import type { ReplyNotes } from '../../observe/notes.ts';
import { type Fields, fields, text } from './fields.ts';
import { readUsage } from './usage.ts';

export function noteUsage(notes: ReplyNotes, value: unknown): void {
  const report = readUsage(value);
  if (report) notes.reports.total(report);
}

/** An error in any of its shapes: nested, flat as in SGLang, a bare string as in Ollama, or FastAPI's `detail`. */
export function noteError(notes: ReplyNotes, body: Fields): void {
  const error = typeof body.error === 'object' && body.error !== null ? fields(body.error) : body;
  const message = text(error.message) ?? text(body.error) ?? text(body.detail) ?? JSON.stringify(body);
  notes.fail(text(error.code) ?? text(error.type) ?? 'provider_error', message);
}

export function isError(event: Fields): boolean {
  // A response's own `error` says how it ended, which is no failure of a call that reads it back.
  return (Boolean(event.error) && event.object !== 'response') || event.object === 'error' || event.type === 'error';
}
