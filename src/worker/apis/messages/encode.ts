import { errorBody } from '../../errors.ts';
import { argumentsOf, type Encoder, eventFrame, type ReplyIdentity } from '../common/encoder.ts';
import type { Finish, Part, Step, Tokens } from '../common/reply.ts';

const STOP_REASONS = { stop: 'end_turn', length: 'max_tokens', tool_calls: 'tool_use', content_filter: 'refusal' };

function blockOf(part: Part): object {
  if (part.type === 'tool_call')
    return { type: 'tool_use', id: part.id, name: part.name, input: argumentsOf(part.text) };
  return part.type === 'text'
    ? { type: 'text', text: part.text }
    : { type: 'thinking', thinking: part.text, signature: '' };
}

function deltaOf({ type }: Part, delta: string): object {
  if (type === 'tool_call') return { type: 'input_json_delta', partial_json: delta };
  return type === 'text' ? { type: 'text_delta', text: delta } : { type: 'thinking_delta', thinking: delta };
}

function stepFrame(step: Step): string {
  const { index } = step.part;
  if (step.type === 'delta') return eventFrame('content_block_delta', { index, delta: deltaOf(step.part, step.delta) });
  if (step.type === 'close') return eventFrame('content_block_stop', { index });
  return eventFrame('content_block_start', { index, content_block: blockOf(step.part) });
}

const stopOf = ({ reason, stop_sequence }: Finish): object => ({
  stop_reason: stop_sequence ? 'stop_sequence' : STOP_REASONS[reason],
  stop_sequence: stop_sequence ?? null,
});

/** This API counts cached tokens apart from the rest of the input. */
const usageOf = ({ input, output, cached, cacheWrite }: Tokens): object => ({
  input_tokens: Math.max(0, input - (cached ?? 0) - (cacheWrite ?? 0)),
  cache_creation_input_tokens: cacheWrite,
  cache_read_input_tokens: cached,
  output_tokens: output,
});

export function messagesEncoder({ id, model }: ReplyIdentity): Encoder {
  const message = { id: `msg_${id}`, type: 'message', role: 'assistant', model };
  // A backend reports its counts last; those in message_delta replace these.
  const opening = { content: [], stop_reason: null, stop_sequence: null, usage: usageOf({ input: 0, output: 0 }) };
  return {
    whole: ({ parts }, ending) => ({
      ...message,
      content: parts.map(blockOf),
      ...stopOf(ending),
      usage: usageOf(ending.tokens),
    }),
    stream: {
      begin: () => eventFrame('message_start', { message: { ...message, ...opening } }),
      step: stepFrame,
      keepAlive: () => eventFrame('ping'),
      end: (_, ending) =>
        eventFrame('message_delta', { delta: stopOf(ending), usage: usageOf(ending.tokens) }) +
        eventFrame('message_stop'),
      fail: (_, error) => eventFrame('error', errorBody(error, 'anthropic')),
    },
  };
}
