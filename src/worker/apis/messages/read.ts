import type { ReplyNotes } from '../../observe/notes.ts';
import { type Dialect, type Fields, fields, list, text, whole } from '../common/fields.ts';

/** Anthropic's Messages. */
export function messagesDialect(notes: ReplyNotes): Dialect {
  // Here `input_tokens` leaves out the cached part, and a later event may correct any one of the three.
  let fresh: number | undefined;
  let cacheRead: number | undefined;
  let cacheWritten: number | undefined;
  /** Tools whose input has had no delta yet, with the input that their block began with. */
  const silentTools = new Map<number, unknown>();

  function noteUsage(usage: Fields, isFinal: boolean): void {
    fresh = whole(usage.input_tokens) ?? fresh;
    cacheRead = whole(usage.cache_read_input_tokens) ?? cacheRead;
    cacheWritten = whole(usage.cache_creation_input_tokens) ?? cacheWritten;
    const input = (fresh ?? 0) + (cacheRead ?? 0) + (cacheWritten ?? 0) || undefined;
    // The output in message_start is a placeholder. So is Ollama's input, which is told by its saying nothing of a cache.
    const output = isFinal ? whole(usage.output_tokens) : undefined;
    const guessed = !isFinal && cacheRead === undefined ? 'input' : undefined;
    notes.reports.total({ input, cached: cacheRead, cacheWrite: cacheWritten, output }, guessed);
  }

  function notePiece(index: number, piece: Fields): void {
    if (typeof piece.text === 'string') notes.text(piece.text);
    else if (typeof piece.thinking === 'string') notes.reasoning(piece.thinking);
    else if (piece.type === 'tool_use') {
      notes.toolCall(index, text(piece.name), '');
      silentTools.set(index, piece.input);
    } else if (text(piece.partial_json)) {
      silentTools.delete(index);
      notes.toolCall(index, undefined, piece.partial_json as string);
    }
  }

  function closeBlock(index: number): void {
    if (silentTools.has(index)) notes.toolCall(index, undefined, JSON.stringify(silentTools.get(index) ?? {}));
    silentTools.delete(index);
  }

  function noteEnd(holder: Fields, usage: unknown): void {
    noteUsage(fields(usage), true);
    const reason = text(holder.stop_reason);
    if (reason) notes.finish(reason);
  }

  return (event) => {
    const index = whole(event.index) ?? 0;
    if (event.type === 'content_block_delta') notePiece(index, fields(event.delta));
    else if (event.type === 'content_block_start') notePiece(index, fields(event.content_block));
    else if (event.type === 'content_block_stop') closeBlock(index);
    else if (event.type === 'message_start') noteUsage(fields(fields(event.message).usage), false);
    else if (event.type === 'message_delta') noteEnd(fields(event.delta), event.usage);
    else if (event.type === 'message_stop') notes.complete();
    else if (event.content) {
      list(event.content).forEach((block, position) => {
        notePiece(position, fields(block));
        closeBlock(position);
      });
      noteEnd(event, event.usage);
    }
  };
}
