import type { Envelope } from '../apis/envelope/envelope.ts';
import type { Target } from '../catalog/route.ts';
import { asGatewayError, type GatewayError } from '../errors.ts';
import { confirmCaller, openRecord } from '../ledger/client.ts';
import { isFresh, survivesOutage } from '../ledger/known-callers.ts';
import { noticesAreFresh } from '../ledger/notices.ts';
import { ledgerUnavailable } from '../ledger/stub.ts';
import { type Ask, accepted } from '../ledger/wire.ts';
import { isFree } from '../usage/price.ts';
import { askOf } from './ask.ts';
import type { Exchange } from './exchange.ts';
import type { Plan } from './plan.ts';

async function open(exchange: Exchange, ask: Ask | null): Promise<void> {
  const answer = await openRecord(exchange, exchange.caller, exchange.record, ask, exchange.owed);
  exchange.admission = answer?.caller === null ? 'no_key' : 'refused';
  if (!answer && !survivesOutage(exchange.caller)) throw ledgerUnavailable();
  if (answer?.caller) {
    exchange.caller = answer.caller;
    exchange.record.team = answer.caller.team;
  }
  const terms = accepted(answer?.verdict);
  exchange.rateLimitHeaders = terms?.headers;
  if (terms?.onlyFree) exchange.plan?.keepOnly(({ price }) => isFree(price));
  exchange.admission = 'admitted';
}

/** Asks the ledger to let the request in, and to open its record. A refusal aborts whatever is under way by then. */
export function admit(exchange: Exchange, plan: Plan, envelope: Envelope | null): void {
  const ask = askOf(exchange, plan, envelope);
  const first = plan.next(exchange.caller)?.targets[0];
  if (first) exchange.moveTo(first);
  exchange.verdict = open(exchange, ask);
  exchange.verdict.catch((refusal: unknown) => exchange.deadline.abort(asGatewayError(refusal)));
}

/** A refusal is a reply too: it waits for its record, and the ledger's own refusal, as of a revoked key, replaces it. */
export function admitRefusal(exchange: Exchange, error: GatewayError): Promise<GatewayError> {
  exchange.verdict ??= open(exchange, null);
  return exchange.verdict.then(() => error, asGatewayError);
}

/**
 * Whether a request may go ahead while its verdict is on the way, which takes a key that has no limits and was good
 * in the last few seconds.
 */
export function mayOverlapVerdict({ caller, record }: Exchange): boolean {
  return record.attempts.length === 0 && !caller.limited && isFresh(caller) && noticesAreFresh();
}

/** A refusal must be able to undo it: a run may have effects, and only the verdict says what a key may fall back to. */
export function isSafeBeforeVerdict({ call }: Exchange, plan: Plan, { provider, modelName }: Target): boolean {
  return provider.type === 'openai' && modelName === plan.modelName && !call.stored;
}

/** Waits until the request is admitted, and what the isolate knows of the key and of drains is fresh. */
export async function awaitClearance(exchange: Exchange): Promise<void> {
  await exchange.verdict;
  if (!noticesAreFresh()) exchange.caller = (await confirmCaller(exchange, exchange.caller)) ?? exchange.caller;
}
