import type { ReplyNotes } from '../../observe/notes.ts';
import { type Dialect, type Fields, fields, list, text } from '../common/fields.ts';
import { noteError, noteUsage } from '../common/read.ts';

const MAX_ID_LENGTH = 256;

/** `onIds` hears the ids of the response and its items, each once, as soon as they are seen. */
export function responsesDialect(notes: ReplyNotes, onIds?: (ids: string[]) => void): Dialect {
  const seenIds = new Set<string>();
  // Deltas and finished items say the same things, so an item's words count only if no delta brought them.
  let sawDeltas = false;
  let calls = 0;
  let openCall: { index: number; sawDeltas: boolean } | undefined;
  const callsById = new Map<string, { index: number; sawDeltas: boolean }>();

  function announce(holders: readonly unknown[]): void {
    if (!onIds) return;
    const ids = holders
      .map((holder) => text(fields(holder).id) ?? '')
      .filter((id) => id && id.length <= MAX_ID_LENGTH && !seenIds.has(id));
    for (const id of ids) seenIds.add(id);
    if (ids.length) onIds(ids);
  }

  function noteItem(item: Fields): void {
    if (item.type === 'function_call' || item.type === 'custom_tool_call') {
      const id = text(item.call_id ?? item.id) ?? '';
      const known = callsById.get(id);
      openCall = known ?? { index: calls++, sawDeltas: false };
      const given = openCall.sawDeltas ? '' : (text(item.arguments ?? item.input) ?? '');
      openCall.sawDeltas ||= given !== '';
      notes.toolCall(openCall.index, known ? undefined : text(item.name), given, item.type === 'custom_tool_call');
      if (!known) for (const alias of [id, text(item.id)]) if (alias) callsById.set(alias, openCall);
    } else if (!sawDeltas) {
      const parts = list(item.content).length ? list(item.content) : list(item.summary);
      for (const part of parts) notes[item.type === 'reasoning' ? 'reasoning' : 'text'](text(fields(part).text) ?? '');
    }
  }

  function noteResponse(response: Fields): void {
    announce([response, ...list(response.output)]);
    const status = text(response.status);
    if (status === 'in_progress' || status === 'queued') return;
    for (const item of list(response.output)) noteItem(fields(item));
    noteUsage(notes, response.usage);
    if (status === 'failed') noteError(notes, { error: response.error ?? 'The response failed.' });
    else if (status === 'completed') notes.finish(calls ? 'tool_calls' : 'stop');
    else if (status) {
      const reason = text(fields(response.incomplete_details).reason) ?? status;
      notes.finish(reason === 'max_output_tokens' ? 'length' : reason);
    }
  }

  function noteDelta(type: string, event: Fields, delta: string): void {
    if (type.includes('_call_')) {
      const call = callsById.get(text(event.item_id) ?? '') ?? openCall;
      if (!call) return;
      call.sawDeltas = true;
      notes.toolCall(call.index, undefined, delta);
    } else if (!type.includes('audio')) {
      sawDeltas = true;
      notes[type.includes('reasoning') ? 'reasoning' : 'text'](delta);
    }
  }

  return (event) => {
    const type = text(event.type);
    if (type === undefined) noteResponse(event);
    else if (typeof event.delta === 'string') noteDelta(type, event, event.delta);
    else if (event.response) noteResponse(fields(event.response));
    else if (event.item) {
      const item = fields(event.item);
      announce([item]);
      if (item.call_id) noteItem(item);
    }
  };
}
