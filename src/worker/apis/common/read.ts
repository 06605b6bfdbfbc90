import type { ReplyNotes } from '../../observe/notes.ts';
import { type Fields, fields, text, whole } from './fields.ts';

/** `usage` as OpenAI's APIs and the engines that copy them spell it. */
export function noteUsage(notes: ReplyNotes, value: unknown): void {
  const usage = fields(value);
  const output = whole(usage.completion_tokens ?? usage.output_tokens);
  // Rerankers give a total alone.
  const input = whole(usage.prompt_tokens ?? usage.input_tokens ?? (output === undefined ? usage.total_tokens : null));
  // Some servers fill in zeros where they have not counted.
  if (!input && !output) return;
  const outputDetails = fields(usage.completion_tokens_details ?? usage.output_tokens_details);
  notes.usage({
    input,
    output,
    cached: whole(fields(usage.prompt_tokens_details ?? usage.input_tokens_details).cached_tokens),
    reasoning: whole(outputDetails.reasoning_tokens ?? usage.reasoning_tokens),
  });
}

/** An error in any of its shapes: nested, flat as in SGLang, a bare string as in Ollama, or FastAPI's `detail`. */
export function noteError(notes: ReplyNotes, body: Fields): void {
  const error = typeof body.error === 'object' && body.error !== null ? fields(body.error) : body;
  const message = text(error.message) ?? text(body.error) ?? text(body.detail) ?? JSON.stringify(body);
  notes.fail(text(error.code) ?? text(error.type) ?? 'provider_error', message);
}

export function isError(event: Fields): boolean {
  return Boolean(event.error) || event.object === 'error' || event.type === 'error';
}
