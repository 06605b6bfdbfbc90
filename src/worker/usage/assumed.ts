import type { Charge } from '../ledger/types.ts';

/** A usual pace for one request. Nothing tells how fast an engine was going when its output is never seen. */
const ASSUMED_TOKENS_PER_SECOND = 100;

export function largerOf(a: Charge, b: Charge): Charge {
  return { tokens: Math.max(a.tokens, b.tokens), usd: Math.max(a.usd, b.usd) };
}

/** The charge for work that ran unseen for `ranMs`: what is known of it, and output for that long, up to `most`. */
export function assumedUse(known: Charge, most: Charge, ranMs: number): Charge {
  const { tokens, usd } = largerOf(known, most);
  const unknown = tokens - known.tokens;
  const output = Math.min(unknown, Math.floor((Math.max(0, ranMs) / 1000) * ASSUMED_TOKENS_PER_SECOND));
  return { tokens: known.tokens + output, usd: known.usd + (unknown && ((usd - known.usd) * output) / unknown) };
}
