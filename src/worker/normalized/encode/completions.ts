import type { ChatCall } from '../decode/chat.ts';
import { choiceStream, choices, envelope, usageOf } from './choices.ts';
import type { Encoder, Head } from './encoder.ts';

export function completionsEncoder({ includeUsage }: ChatCall, head: Head): Encoder {
  const outer = envelope(head, 'cmpl-', 'text_completion');
  return {
    whole: (reply, { reason, tokens }) => ({
      ...outer,
      choices: choices({ text: reply.textOf('text') }, reason),
      usage: usageOf(tokens),
    }),
    stream: choiceStream(outer, includeUsage, {
      of: (step) => (step.type === 'delta' && step.part.type === 'text' ? { text: step.delta } : undefined),
      last: { text: '' },
    }),
  };
}
