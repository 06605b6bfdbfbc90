import type { ReplyNotes } from '../../observe/notes.ts';
import type { ReportedUsage } from '../../usage/counts.ts';
import { type Dialect, type Fields, fields, list, text } from '../common/fields.ts';
import { noteError } from '../common/read.ts';
import { readUsage } from '../common/usage.ts';
import { finishReasonOf, isRunning } from './ending.ts';

const MAX_ID_LENGTH = 256;

/** `onIds` hears the ids of the response and its items, each once, as soon as they are seen. */
export function responsesDialect(notes: ReplyNotes, onIds?: (ids: string[]) => void): Dialect {
  const seenIds = new Set<string>();
  // Deltas and finished items say the same things, so an item's words count only if no delta brought them.
  let sawDeltas = false;
  let calls = 0;
  let earlierOutput = 0;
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
    notes.responseId ??= text(response.id)?.slice(0, MAX_ID_LENGTH);
    if (isRunning(response)) return;
    for (const item of list(response.output)) noteItem(fields(item));
    const report = readUsage(response.usage);
    // llama.cpp takes `n` here too, and ends a response of its own for each choice.
    if (report) notes.reports.total(notes.fanOut.choicesPerPrompt > 1 ? withEarlierChoices(report) : report);
    if (response.status === 'failed') noteError(notes, { error: response.error ?? 'The response failed.' });
    else if (text(response.status)) notes.finish(finishReasonOf(response, calls > 0));
  }

  function withEarlierChoices(report: ReportedUsage): ReportedUsage {
    earlierOutput += report.output ?? 0;
    return { ...report, output: earlierOutput, reasoning: undefined };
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
    if (Array.isArray(event)) for (const response of event) noteResponse(fields(response));
    else if (type === undefined) noteResponse(event);
    else if (typeof event.delta === 'string') noteDelta(type, event, event.delta);
    else if (event.response) noteResponse(fields(event.response));
    else if (event.item) {
      const item = fields(event.item);
      announce([item]);
      if (item.call_id) noteItem(item);
    }
  };
}
