// Tells the gate what this isolate's traffic shows. A healthy provider is never reported, and so costs no call.
import { FAILURES_TO_TEST, FailureStreak } from '../../protocol/failure-streak.ts';
import type { Scope } from '../env.ts';
import { knownHealth, updateHealth } from '../ledger/notices.ts';
import type { Failure } from './health.ts';
import { type HealthView, isRefutedBy, type Service } from './outages.ts';
import { gate, logGateUnavailable } from './stub.ts';

/** Past the first few, failures are reported this far apart, so that a dead provider does not flood the gate. */
const REPORT_GAP_MS = 500;
const UNSPACED_REPORTS = 4;
const PROBE_GAP_MS = 2000;
/** Silence is usual for this long, as in a long prefill or an unstreamed reply. */
const STALL_MS = 30_000;
const STALL_REPORT_GAP_MS = 60_000;
/** How long a suspect is passed over for its equals, if the gate's verdict does not come sooner. */
const VERDICT_WAIT_MS = 2000;

interface Suspect {
  readonly streak: FailureStreak;
  reportedMs: number;
  awaitsVerdictUntilMs: number;
}

const suspects = new Map<string, Suspect>();
/** When to ask for a test call, for services that have kept calls waiting and served none since. */
const stallDueMs = new Map<string, number>();
const successReportedMs = new Map<string, number>();
/** When each provider last served a call, or a probe of it was last asked for. */
const vouchedMs = new Map<string, number>();

const idOf = ({ provider, model, path }: Service): string => `${provider} ${path} ${model}`;

function tellGate({ env, ctx }: Scope, call: (stub: ReturnType<typeof gate>) => Promise<HealthView>): Promise<void> {
  const told = call(gate(env)).then(updateHealth, logGateUnavailable);
  ctx.waitUntil(told);
  return told;
}

export function awaitsVerdict(service: Service): boolean {
  return suspects.size > 0 && Date.now() < (suspects.get(idOf(service))?.awaitsVerdictUntilMs ?? 0);
}

/** What a runner says of its own backends stands, and one runner's reply vouches for no other. */
export function reportSuccess(scope: Scope, service: Service, byRunner: boolean): void {
  const now = Date.now();
  if (suspects.size > 0) suspects.delete(idOf(service));
  if (stallDueMs.size > 0) stallDueMs.delete(idOf(service));
  if (byRunner) return;
  vouchedMs.set(service.provider, now);
  if (!knownHealth().outages.some((outage) => isRefutedBy(outage, service))) return;
  if (now - (successReportedMs.get(idOf(service)) ?? 0) < REPORT_GAP_MS) return;
  successReportedMs.set(idOf(service), now);
  void tellGate(scope, (stub) => stub.served(service));
}

/** `request` is the same for a request and its repeats. */
export function reportFailure(
  scope: Scope,
  failure: Failure,
  {
    keyId,
    request,
    urgent,
    catalogVersion,
  }: { keyId: number; request: string; urgent: boolean; catalogVersion: number },
): void {
  const now = Date.now();
  const suspect = suspects.get(idOf(failure)) ?? {
    streak: new FailureStreak(),
    reportedMs: 0,
    awaitsVerdictUntilMs: 0,
  };
  suspects.set(idOf(failure), suspect);
  const { streak } = suspect;
  streak.add(keyId, request);
  if (streak.count > UNSPACED_REPORTS && now - suspect.reportedMs < REPORT_GAP_MS) return;
  suspect.reportedMs = now;
  const told = tellGate(scope, (stub) =>
    stub.failed({ failure, conclusive: streak.isConclusive, urgent, catalogVersion }),
  );
  if (streak.count < FAILURES_TO_TEST) return;
  suspect.awaitsVerdictUntilMs = now + VERDICT_WAIT_MS;
  void told.then(() => {
    suspect.awaitsVerdictUntilMs = 0;
  });
}

/** A call has heard nothing for a while: a slow prefill, or a dead machine. The gate's probe tells which. */
export function reportSilence(scope: Scope, provider: string, catalogVersion: number): void {
  const now = Date.now();
  if (now - (vouchedMs.get(provider) ?? 0) < PROBE_GAP_MS) return;
  vouchedMs.set(provider, now);
  void tellGate(scope, (stub) => stub.silent(provider, catalogVersion));
}

/** An engine can hang behind a server that still answers probes. Call this for as long as a call is silent. */
export function reportStall(scope: Scope, failure: Failure, catalogVersion: number): void {
  const now = Date.now();
  const dueMs = stallDueMs.get(idOf(failure)) ?? now + STALL_MS;
  stallDueMs.set(idOf(failure), now < dueMs ? dueMs : now + STALL_REPORT_GAP_MS);
  if (now < dueMs) return;
  void tellGate(scope, (stub) =>
    stub.failed({ failure, conclusive: false, stalled: true, urgent: true, catalogVersion }),
  );
}
