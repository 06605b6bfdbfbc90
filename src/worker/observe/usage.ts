import type { Price } from '../../protocol/catalog.ts';
import type { Count, Source, Usage } from '../../protocol/record.ts';

export const UNAVAILABLE: Count = Object.freeze({ value: null, source: 'unavailable' });

export const NO_USAGE: Usage = Object.freeze({
  input_tokens: UNAVAILABLE,
  output_tokens: UNAVAILABLE,
  total_tokens: UNAVAILABLE,
  cached_tokens: UNAVAILABLE,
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

export function costOf(usage: Usage, price: Price | undefined): Count {
  if (!price || usage.total_tokens.value === null) return UNAVAILABLE;
  const perMillion =
    (usage.input_tokens.value ?? 0) * (price.input ?? 0) + (usage.output_tokens.value ?? 0) * price.output;
  // Rounded to a millionth of a millionth, which drops the noise of binary fractions and nothing else.
  return { value: Math.round(perMillion * 1e6) / 1e12, source: usage.total_tokens.source };
}
