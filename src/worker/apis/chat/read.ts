import type { ReplyNotes } from '../../observe/notes.ts';
import type { ReportedUsage } from '../../usage/counts.ts';
import { type Dialect, type Fields, fields, list, text, whole } from '../common/fields.ts';
import { readUsage } from '../common/usage.ts';

/** llama.cpp gives these even when the caller did not ask for usage. */
function readTimings(timings: Fields): ReportedUsage {
  const [fresh, cached] = [whole(timings.prompt_n), whole(timings.cache_n)];
  return { input: fresh === undefined ? undefined : fresh + (cached ?? 0), cached, output: whole(timings.predicted_n) };
}

function noteChoice(notes: ReplyNotes, choice: Fields, index: number): void {
  const message = fields(choice.delta ?? choice.message);
  notes.text(text(message.content ?? choice.text ?? message.refusal) ?? '', index);
  const reasoning = text(message.reasoning_content) || text(message.reasoning);
  if (reasoning) notes.reasoning(reasoning, index);
  if (message.tool_calls) {
    list(message.tool_calls).forEach((value, position) => {
      const call = fields(value);
      const { name, arguments: given, input } = fields(call.function ?? call.custom);
      const piece = text(given ?? input) ?? (given ? JSON.stringify(given) : '');
      notes.toolCall(`${index}.${whole(call.index) ?? position}`, text(name), piece, !!call.custom, index);
    });
  }
  const reason = text(choice.finish_reason);
  if (reason) notes.finish(reason, index);
  if (reason === 'error') notes.fail('provider_error', 'The provider ended its reply with an error.');
}

/** Chat Completions and Completions. */
export function chatDialect(notes: ReplyNotes): Dialect {
  const { reports } = notes;
  /** The first choice of the latest event that had one. */
  let index = 0;
  return (event) => {
    const choices = list(event.choices);
    for (let position = 0; position < choices.length; position++) {
      const choice = fields(choices[position]);
      const own = whole(choice.index) ?? position;
      if (position === 0) index = own;
      noteChoice(notes, choice, own);
    }
    if (!event.usage && !event.timings) return;
    const timings = event.timings ? readTimings(fields(event.timings)) : undefined;
    const report = readUsage(event.usage) ?? timings;
    if (!report) return;
    // llama.cpp counts one choice, wherever it puts the figure. Others give a choice's running total in its chunks.
    const isOfOneChoice =
      timings?.output !== undefined && timings.output === report.output
        ? true
        : choices.length === 1 && !reports.isLoneReporter(index);
    if (isOfOneChoice) reports.forChoice(index, report);
    else reports.total(report);
  };
}
