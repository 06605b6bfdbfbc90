// What attempts show of their targets' health.
import type { Attempt, AttemptEnd } from '../backends/backend.ts';
import { reportFailure, reportSilence, reportSuccess } from '../capacity/health-reports.ts';
import { isSuspicious } from '../capacity/outages.ts';
import { isReachedByRunner, type Target } from '../catalog/route.ts';
import type { ErrorCode, GatewayError } from '../errors.ts';
import type { Exchange } from './exchange.ts';
import { type Plan, stoppedAnswering } from './plan.ts';

/** The errors that the way to a server, or the server, is to blame for. */
const SERVER_ERRORS = new Set<ErrorCode>([
  'provider_unreachable',
  'tunnel_unreachable',
  'tunnel_access_denied',
  'no_runner',
  'provider_timeout',
]);

/** A runner sees its own backends fail, tests them and tells the gate, so only servers are reported from here. */
function blame(exchange: Exchange, plan: Plan, target: Target, error?: GatewayError): void {
  const { call, caller, record, notes, routes } = exchange;
  if (target.provider.type !== 'openai' || call.stored) return;
  const failure = { ...plan.serviceOf(target), stream: record.stream, timedOut: error?.code === 'provider_timeout' };
  const request = `${caller.id} ${call.headers.get('content-length')} ${notes.prompt?.tokens()}`;
  reportFailure(exchange, failure, { request, urgent: plan.isPool, catalogVersion: routes.version });
}

export function reportAttempt(exchange: Exchange, plan: Plan, target: Target, end: AttemptEnd): void {
  const [reply, error] = ['reply' in end ? end.reply : undefined, 'error' in end ? end.error : undefined];
  if (reply ? isSuspicious(reply.status) : error && SERVER_ERRORS.has(error.code)) blame(exchange, plan, target, error);
}

/** A reply that began well can still fail. */
export function reportReplyEnd(exchange: Exchange, status: number, error: GatewayError | undefined): void {
  const { plan, target, notes, call } = exchange;
  if (!plan || !target || call.stored || status >= 300) return;
  if (notes.providerFailed || (error && SERVER_ERRORS.has(error.code))) blame(exchange, plan, target, error);
  else if (!error) reportSuccess(exchange, plan.serviceOf(target), isReachedByRunner(target.provider));
}

/**
 * A slow prefill and a dead machine look the same from one call. While an attempt is silent its provider is probed,
 * and in a pool the attempt is given up if the probe goes unanswered too.
 */
export function watchForFreeze(exchange: Exchange, plan: Plan, attempt: Attempt): void {
  const { target, wait } = attempt;
  // Behind one provider there may be several runners, between which their pool moves a stuck call.
  if (!plan.isPool && !isReachedByRunner(target.provider)) return;
  wait.onSilence = () => {
    if (!plan.isGivenUp(target)) reportSilence(exchange, target.providerName, exchange.routes.version);
    else if (attempt.isRepeatable()) wait.cancel(stoppedAnswering(target));
  };
}
