// What a request asks of its key's limits.
import type { Envelope } from '../apis/envelope/envelope.ts';
import type { Target } from '../catalog/route.ts';
import type { Ask } from '../ledger/wire.ts';
import { listedContextLength } from '../providers/listings.ts';
import { canPrice, isFree, mostCostOf } from '../usage/price.ts';
import { outputBound } from '../usage/reservation.ts';
import type { Exchange } from './exchange.ts';
import type { Plan } from './plan.ts';

function contextLengthOf(exchange: Exchange, target: Target): number | undefined {
  if (!exchange.caller.reserves) return undefined;
  return exchange.routes.named.get(target.modelName)?.model.context_length ?? listedContextLength(exchange, target);
}

/** The most that the request may spend, on the dearest target that it could reach. Also sets its `likelyUse`. */
export function askOf(exchange: Exchange, plan: Plan, envelope: Envelope | null): Ask {
  const { caller, call, notes } = exchange;
  const { endpoint } = call;
  // Whoever has reached a limit must still be able to cancel what is running, and to fetch what was paid for.
  if (call.stored) return [plan.modelName, 0, 0, { isExempt: true }];
  if (endpoint.spends === 'nothing') return [plan.modelName, 0, 0];

  // Never nothing, which would pass a spent budget.
  const input = Math.max(1, (caller.reserves && notes.prompt?.tokens()) || 0);
  let [tokens, usd, likelyOutput, isPriced, canBeFree] = [0, 0, 0, false, false];
  for (const target of plan.remainingFor(caller)) {
    const { most, likely } = outputBound(envelope?.json ?? null, endpoint, target, () =>
      contextLengthOf(exchange, target),
    );
    const output = endpoint.spends === 'unknown' ? 1 : most;
    tokens = Math.max(tokens, input + output);
    usd = Math.max(usd, mostCostOf(target.price, input, output));
    likelyOutput = Math.max(likelyOutput, likely);
    if (target.modelName !== plan.modelName) continue;
    isPriced ||= canPrice(target.price, endpoint);
    canBeFree ||= isFree(target.price);
  }
  if (!caller.reserves) return [plan.modelName, tokens, isPriced ? usd : null];
  exchange.likelyUse = { input, output: likelyOutput };
  const terms = { likelyTokens: input + likelyOutput, canBeFree };
  return [plan.modelName, tokens, isPriced ? usd : null, terms];
}
