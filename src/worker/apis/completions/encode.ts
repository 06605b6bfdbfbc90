import type { ChatCall } from '../chat/decode.ts';
import { choiceStream, choices, envelope, usageOf } from '../common/choices.ts';
import type { Encoder, ReplyIdentity } from '../common/encoder.ts';

export function completionsEncoder({ includeUsage }: ChatCall, identity: ReplyIdentity): Encoder {
  const outer = envelope(identity, 'cmpl-', 'text_completion');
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
