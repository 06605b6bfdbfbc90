import type { ReplyNotes } from '../../observe/notes.ts';
import { type Dialect, type Fields, fields, list, text, whole } from '../common/fields.ts';
import { noteUsage } from '../common/read.ts';

/** llama.cpp gives these even when the caller did not ask for usage. */
function noteTimings(notes: ReplyNotes, timings: Fields): void {
  const [fresh, cached] = [whole(timings.prompt_n), whole(timings.cache_n)];
  const input = fresh === undefined ? undefined : fresh + (cached ?? 0);
  notes.usage({ input, cached, output: whole(timings.predicted_n) });
}

function noteChoice(notes: ReplyNotes, choice: Fields): void {
  const message = fields(choice.delta ?? choice.message);
  const content = text(message.content ?? choice.text ?? message.refusal);
  if (content) notes.text(content);
  const reasoning = text(message.reasoning_content) || text(message.reasoning);
  if (reasoning) notes.reasoning(reasoning);
  if (message.tool_calls) {
    list(message.tool_calls).forEach((value, position) => {
      const call = fields(value);
      const { name, arguments: given, input } = fields(call.function ?? call.custom);
      const piece = text(given ?? input) ?? (given ? JSON.stringify(given) : '');
      notes.toolCall(`${whole(choice.index) ?? 0}.${whole(call.index) ?? position}`, text(name), piece, !!call.custom);
    });
  }
  const reason = text(choice.finish_reason);
  if (reason) notes.finish(reason);
}

/** Chat Completions and Completions. */
export function chatDialect(notes: ReplyNotes): Dialect {
  let sawUsage = false;
  return (event) => {
    for (const choice of list(event.choices)) noteChoice(notes, fields(choice));
    if (event.timings && !sawUsage) noteTimings(notes, fields(event.timings));
    if (event.usage) {
      sawUsage = true;
      noteUsage(notes, event.usage);
    }
  };
}
