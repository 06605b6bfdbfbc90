import type { ReportedUsage } from '../../usage/counts.ts';
import { fields, whole } from './fields.ts';

/** `usage` as OpenAI's APIs and the engines that copy them spell it. Undefined if it counts nothing. */
export function readUsage(value: unknown): ReportedUsage | undefined {
  const usage = fields(value);
  const output = whole(usage.completion_tokens ?? usage.output_tokens);
  // Rerankers give a total alone.
  const input = whole(usage.prompt_tokens ?? usage.input_tokens ?? (output === undefined ? usage.total_tokens : null));
  // Some servers fill in zeros where they have not counted.
  if (!input && !output) return undefined;
  const chatDetails = fields(usage.prompt_tokens_details);
  const responsesDetails = fields(usage.input_tokens_details);
  // Responses must have its details, so engines put zeros in them too. SGLang always has its own `reasoning_tokens`.
  const nonZero = (figure: unknown): number | undefined => whole(figure) || undefined;
  const reasoning =
    whole(fields(usage.completion_tokens_details).reasoning_tokens) ??
    nonZero(fields(usage.output_tokens_details).reasoning_tokens ?? usage.reasoning_tokens);
  // Some providers leave reasoning out of their output, as their total shows.
  const isReasoningApart =
    input && output !== undefined && reasoning && usage.total_tokens === input + output + reasoning;
  return {
    input: input || undefined,
    output: isReasoningApart ? output + reasoning : output,
    cached:
      whole(chatDetails.cached_tokens ?? usage.prompt_cache_hit_tokens) ?? nonZero(responsesDetails.cached_tokens),
    cacheWrite:
      whole(chatDetails.cache_write_tokens ?? usage.cache_creation_input_tokens) ??
      nonZero(responsesDetails.cache_write_tokens),
    reasoning,
  };
}
