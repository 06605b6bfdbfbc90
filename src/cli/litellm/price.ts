import type { Price } from '../../protocol/catalog.ts';
import type { Deployment } from './deployment.ts';
import { isHosted, mayServe } from './vendors.ts';

const [INPUT, OUTPUT] = ['input_cost_per_token', 'output_cost_per_token'];

/** The rates that LiteLLM takes from its own price list when a deployment does not give them. */
function listedRates({ vendor, model, address, info }: Deployment): string[] {
  if (!isHosted(vendor) || !(address.url === vendor.url || mayServe(vendor, model))) return [];
  return info.given.mode === 'embedding' || /embed/i.test(model) ? [INPUT] : [INPUT, OUTPUT];
}

/** A cost may stand in a deployment's litellm_params or its model_info, and the first wins. */
export function priceOf(deployment: Deployment): Price | undefined {
  const { params, info } = deployment;
  const cost = (key: string, factor = 1e6): number | undefined => {
    const [own, described] = [params.number(key), info.number(key)];
    const usd = own ?? described;
    return usd === undefined ? undefined : Number((usd * factor).toPrecision(12));
  };
  const [input, output] = [cost(INPUT), cost(OUTPUT)];
  const request = cost('input_cost_per_request', 1) ?? cost('input_cost_per_query', 1);
  // Rates for the cache alone amend LiteLLM's own price list, and would make all else free here.
  if ((input ?? output ?? request) === undefined) return undefined;
  const missing = listedRates(deployment).filter((key) => (key === INPUT ? input : output) === undefined);
  for (const key of missing) {
    params.omit(key, 'it is missing and would count as free, so the whole price is left out; add it, even if it is 0');
  }
  const price = {
    input: input ?? 0,
    cached_input: cost('cache_read_input_token_cost'),
    cache_write: cost('cache_creation_input_token_cost'),
    output: output ?? 0,
    request,
  };
  return missing.length ? undefined : price;
}
