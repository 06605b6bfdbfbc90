import type { Price } from '../../protocol/catalog.ts';
import type { Count, Usage } from '../../protocol/record.ts';
import type { Endpoint } from '../apis/endpoints.ts';
import { UNAVAILABLE } from './counts.ts';

/** To a millionth of a millionth, which drops the noise of binary fractions and nothing else. */
export const roundUsd = (usd: number): number => Math.round(usd * 1e12) / 1e12;

function chargesForTokens({ input, cached_input, cache_write, output }: Price): boolean {
  return Boolean(input || cached_input || cache_write || output);
}

export function isFree(price: Price | undefined): boolean {
  return price !== undefined && !price.request && !chargesForTokens(price);
}

/** Whether any such call will have a cost. Prices for tokens alone will not do where there may be no count of them. */
export function canPrice(price: Price | undefined, { spends }: Pick<Endpoint, 'spends'>): boolean {
  if (spends === 'nothing') return true;
  return price !== undefined && (spends !== 'unknown' || price.request !== undefined || !chargesForTokens(price));
}

/** What so many tokens cost at most, whatever the cache does with them. */
export function mostCostOf(price: Price | undefined, input: number, output: number): number {
  if (!price) return 0;
  const inputRate = Math.max(price.input ?? 0, price.cached_input ?? 0, price.cache_write ?? 0);
  return roundUsd((input * inputRate + output * price.output) / 1e6 + (price.request ?? 0));
}

/** The cost of a call that a provider took on. */
export function costOf(usage: Usage, price: Price | undefined): Count {
  if (!price) return UNAVAILABLE;
  const { input_tokens, output_tokens, total_tokens } = usage;
  const hasCounts = (input_tokens.value ?? output_tokens.value) !== null;
  // With no tokens to go by, or none that matter, the cost rests on no estimate.
  if (!hasCounts || (price.request && !chargesForTokens(price))) {
    return canPrice(price, { spends: 'unknown' })
      ? { value: price.request ?? 0, source: 'provider_reported' }
      : UNAVAILABLE;
  }
  const { input: rate = 0, cached_input = rate, cache_write = rate } = price;
  const input = input_tokens.value ?? 0;
  const cached = Math.min(usage.cached_tokens.value ?? 0, input);
  const written = Math.min(usage.cache_write_tokens.value ?? 0, input - cached);
  const perMillion =
    (input - cached - written) * rate +
    cached * cached_input +
    written * cache_write +
    (output_tokens.value ?? 0) * price.output;
  const source = total_tokens.value === null ? 'estimated' : total_tokens.source;
  return { value: roundUsd(perMillion / 1e6 + (price.request ?? 0)), source };
}
