import type { Price } from '../../protocol/catalog.ts';
import type { Section } from './section.ts';

/** A cost may stand in a deployment's litellm_params or its model_info, and the first wins. */
export function priceOf(params: Section, info: Section): Price | undefined {
  const cost = (key: string, factor = 1e6): number | undefined => {
    const [own, described] = [params.number(key), info.number(key)];
    const usd = own ?? described;
    return usd === undefined ? undefined : Number((usd * factor).toPrecision(12));
  };
  const [input, output] = [cost('input_cost_per_token'), cost('output_cost_per_token')];
  const request = cost('input_cost_per_request', 1) ?? cost('input_cost_per_query', 1);
  // Rates for the cache alone amend LiteLLM's own price list, and would make all else free here.
  if ((input ?? output ?? request) === undefined) return undefined;
  return {
    input: input ?? 0,
    cached_input: cost('cache_read_input_token_cost'),
    cache_write: cost('cache_creation_input_token_cost'),
    output: output ?? 0,
    request,
  };
}
