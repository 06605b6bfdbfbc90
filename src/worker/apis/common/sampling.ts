import * as z from 'zod';
import type { Sampling } from '../../../protocol/run.ts';
import { harmless, listOrText, maybe, refused } from './schema.ts';

const MAX_STOP_SEQUENCES = 64;
const MAX_STOP_CHARS = 256;

export const TokenLimit = maybe(z.int().positive());

export const Stop = maybe(
  listOrText(z.string().max(MAX_STOP_CHARS))
    .refine((stops) => stops.length <= MAX_STOP_SEQUENCES, `give at most ${MAX_STOP_SEQUENCES}`)
    .transform((stops) => stops.filter(Boolean)),
);

const isOne = (value: unknown): boolean => value === 1;
const refuseAll = (reason: string, ...names: string[]): Record<never, never> =>
  Object.fromEntries(names.map((name) => [name, refused(reason)]));

/** Fields that every generating API takes, because callers pass engines' extensions through any of them. */
export const generationFields = {
  ...harmless('model', 'metadata', 'user', 'store', 'service_tier', 'safety_identifier', 'stream_options'),
  ...harmless('prompt_cache_key', 'prompt_cache_retention', 'prompt_cache_options', 'cache_control'),
  stream: maybe(z.boolean()),
  temperature: maybe(z.number().nonnegative()),
  top_p: maybe(z.number().min(0).max(1)),
  top_k: maybe(z.int()),
  min_p: maybe(z.number().min(0).max(1)),
  seed: maybe(z.int()),
  frequency_penalty: maybe(z.number()),
  presence_penalty: maybe(z.number()),
  repeat_penalty: maybe(z.number()),
  repetition_penalty: maybe(z.number()),
  n: refused('this model gives one choice', isOne),
  best_of: refused('this model gives one choice', isOne),
  logprobs: refused('this model gives no log probabilities', (value) => value === false),
  ...refuseAll('this model gives no log probabilities', 'top_logprobs', 'prompt_logprobs'),
  ...refuseAll('IOP moderates nothing', 'moderation'),
  ...refuseAll(
    "use this API's own field for a JSON Schema",
    ...['guided_json', 'guided_regex', 'guided_choice', 'guided_grammar', 'structured_outputs'],
    ...['grammar', 'json_schema', 'regex', 'ebnf', 'format'],
  ),
  ...refuseAll(
    "this model's backend has no such control",
    ...['logit_bias', 'bad_words', 'allowed_token_ids', 'stop_token_ids', 'ignore_eos', 'min_tokens'],
    ...['use_beam_search', 'mirostat', 'chat_template', 'continue_final_message', 'echo', 'options'],
  ),
};

type Knobs = Omit<Sampling, 'max_tokens' | 'stop'> & { repetition_penalty?: number };

export function samplingOf(fields: Knobs, max_tokens: number | undefined, stop?: string[]): Sampling {
  const { temperature, top_p, top_k, min_p, seed, frequency_penalty, presence_penalty } = fields;
  return {
    max_tokens,
    stop: stop?.length ? stop : undefined,
    temperature,
    top_p,
    top_k,
    min_p,
    seed,
    frequency_penalty,
    presence_penalty,
    repeat_penalty: fields.repeat_penalty ?? fields.repetition_penalty,
  };
}
