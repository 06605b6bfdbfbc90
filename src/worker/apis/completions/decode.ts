import * as z from 'zod';
import { type ChatCall, ResponseFormat, StreamOptions } from '../chat/decode.ts';
import type { Body } from '../common/decoded.ts';
import { generationFields, Stop, samplingOf, TokenLimit } from '../common/sampling.ts';
import { because, listOrText, readFields, refused } from '../common/schema.ts';
import { thinkingFields, thinkingOf } from '../common/thinking.ts';
import { InputText } from '../embeddings/decode.ts';

const CompletionsRequest = z.object({
  ...generationFields,
  ...thinkingFields,
  prompt: listOrText(InputText).refine(({ length }) => length === 1, because('this model takes one prompt')),
  suffix: refused('this model cannot fill in the middle'),
  response_format: ResponseFormat,
  max_tokens: TokenLimit,
  stop: Stop,
  stream_options: StreamOptions,
});

/** Runners hold conversations, so the prompt becomes a lone user message. */
export function decodeCompletions(body: Body): ChatCall {
  const { fields, ignored } = readFields(CompletionsRequest, body);
  const { think, param } = thinkingOf(fields);
  return {
    task: {
      kind: 'generate',
      messages: fields.prompt.map((text) => ({ role: 'user', text })),
      format: fields.response_format,
      // A completion has no place for reasoning, which would only use up max_tokens.
      think: think ?? false,
      sampling: samplingOf(fields, fields.max_tokens, fields.stop),
    },
    params: { think: param, format: 'response_format', messages: 'prompt' },
    ignored,
    includeUsage: fields.stream_options?.include_usage === true,
  };
}
