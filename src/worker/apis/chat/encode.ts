import { choiceStream, choices, envelope, usageOf } from '../common/choices.ts';
import type { Encoder, ReplyIdentity } from '../common/encoder.ts';
import type { Part, Reply, Step } from '../common/reply.ts';
import type { ChatCall } from './decode.ts';

/** Clients are split between the two names, and none reads both. */
const reasoningFields = (text: string): object => (text ? { reasoning_content: text, reasoning: text } : {});

const toolCall = ({ id, name, text }: Part & { type: 'tool_call' }): object => ({
  id,
  type: 'function',
  function: { name, arguments: text },
});

function messageOf(reply: Reply): object {
  const calls = reply.parts.filter((part) => part.type === 'tool_call').map(toolCall);
  return {
    role: 'assistant',
    content: reply.textOf('text') || (calls.length ? null : ''),
    refusal: null,
    ...reasoningFields(reply.textOf('reasoning')),
    tool_calls: calls.length ? calls : undefined,
  };
}

export function chatEncoder({ includeUsage }: ChatCall, identity: ReplyIdentity): Encoder {
  let calls = 0;
  const choiceOf = (step: Step): object | undefined => {
    if (step.type !== 'delta') return undefined;
    if (step.part.type === 'tool_call') return { delta: { tool_calls: [{ index: calls++, ...toolCall(step.part) }] } };
    return { delta: step.part.type === 'text' ? { content: step.delta } : reasoningFields(step.delta) };
  };
  return {
    whole: (reply, { reason, tokens }) => ({
      ...envelope(identity, 'chatcmpl-', 'chat.completion'),
      choices: choices({ message: messageOf(reply) }, reason),
      usage: usageOf(tokens),
    }),
    stream: choiceStream(envelope(identity, 'chatcmpl-', 'chat.completion.chunk'), includeUsage, {
      first: { delta: { role: 'assistant', content: '' } },
      of: choiceOf,
      last: { delta: {} },
    }),
  };
}
