import type { Count, Source, Usage } from '../../protocol/record.ts';

/** Token counts as a provider reported them. `input` includes `cached` and `cacheWrite`; `output` includes `reasoning`. */
export interface ReportedUsage {
  input?: number | undefined;
  output?: number | undefined;
  cached?: number | undefined;
  cacheWrite?: number | undefined;
  reasoning?: number | undefined;
}

export const UNAVAILABLE: Count = Object.freeze({ value: null, source: 'unavailable' });

export const NO_USAGE: Usage = Object.freeze({
  input_tokens: UNAVAILABLE,
  output_tokens: UNAVAILABLE,
  total_tokens: UNAVAILABLE,
  cached_tokens: UNAVAILABLE,
  cache_write_tokens: UNAVAILABLE,
  reasoning_tokens: UNAVAILABLE,
  reasoning_tokens_estimated: UNAVAILABLE,
});

export function count(value: number | undefined, source: Source): Count {
  return value === undefined ? UNAVAILABLE : { value, source };
}

/** `hasOutput` says whether the call generates tokens; if so, a total without them is not the provider's figure. */
export function totalOf(input: Count, output: Count, hasOutput: boolean): Count {
  if (input.value === null && output.value === null) return UNAVAILABLE;
  const value = (input.value ?? 0) + (output.value ?? 0);
  if (input.source === output.source || (output.value === null && !hasOutput)) return { value, source: input.source };
  const anyReported = input.source === 'provider_reported' || output.source === 'provider_reported';
  return { value, source: anyReported ? 'mixed' : 'estimated' };
}

/** The counts that only a provider can give. */
export function detailsOf({
  cached,
  cacheWrite,
  reasoning,
}: ReportedUsage): Pick<Usage, 'cached_tokens' | 'cache_write_tokens' | 'reasoning_tokens'> {
  return {
    cached_tokens: count(cached, 'provider_reported'),
    cache_write_tokens: count(cacheWrite, 'provider_reported'),
    reasoning_tokens: count(reasoning, 'provider_reported'),
  };
}
