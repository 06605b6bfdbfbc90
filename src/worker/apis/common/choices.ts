import { errorBody } from '../../errors.ts';
import { DONE, dataFrame, KEEP_ALIVE, type ReplyIdentity, type StreamEncoder } from './encoder.ts';
import type { Step, Tokens } from './reply.ts';

/** What Chat Completions and Completions share: one choice in an envelope. */
export function envelope(identity: ReplyIdentity, idPrefix: string, object: string): object {
  return { id: idPrefix + identity.id, object, created: identity.createdSeconds, model: identity.model };
}

export function usageOf({ input, output, cached, reasoning }: Tokens): object {
  return {
    prompt_tokens: input,
    completion_tokens: output,
    total_tokens: input + output,
    prompt_tokens_details: cached === undefined ? undefined : { cached_tokens: cached },
    completion_tokens_details: reasoning === undefined ? undefined : { reasoning_tokens: reasoning },
  };
}

export const choices = (fields: object, finish_reason: string | null = null): object[] => [
  { index: 0, ...fields, logprobs: null, finish_reason },
];

/** A choice's fields at each point of a stream; undefined where there is nothing to send. */
interface ChoiceFields {
  readonly first?: object;
  of(step: Step): object | undefined;
  readonly last: object;
}

export function choiceStream(outer: object, includeUsage: boolean, fields: ChoiceFields): StreamEncoder {
  const chunk = (choice: object | undefined, reason?: string): string =>
    choice ? dataFrame({ ...outer, choices: choices(choice, reason), usage: includeUsage ? null : undefined }) : '';
  return {
    begin: () => chunk(fields.first),
    step: (step) => chunk(fields.of(step)),
    keepAlive: () => KEEP_ALIVE,
    end: (_, { reason, tokens }) =>
      chunk(fields.last, reason) +
      (includeUsage ? dataFrame({ ...outer, choices: [], usage: usageOf(tokens) }) : '') +
      DONE,
    fail: (_, error) => dataFrame(errorBody(error, 'openai')),
  };
}
