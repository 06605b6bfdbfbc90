import type { Attempt, AttemptEnd, Reply } from '../backends/backend.ts';
import type { Backends } from '../backends/index.ts';
import type { Target } from '../catalog/route.ts';
import { type GatewayError, overloaded } from '../errors.ts';
import { awaitClearance, isSafeBeforeVerdict, mayOverlapVerdict } from './admit.ts';
import type { Wait } from './deadline.ts';
import type { Exchange } from './exchange.ts';
import { reportAttempt, watchForFreeze } from './health.ts';
import type { Equals, Plan } from './plan.ts';
import { type Candidate, type Miss, type Slot, waitForSlot } from './slot.ts';

/** Each step uses up a target, unless health or drains changed under it. This bounds those that do not. */
const MAX_FRUITLESS_STEPS = 8;

interface Failure extends Miss {
  /** A provider's own refusal, still unread. */
  readonly held?: { reply: Reply; wait: Wait; inserted: string[] };
}

/** Which failure the caller hears of: a provider's own words, or else one that a retry could get past. */
function interestOf({ held, error }: Failure): number {
  if (held) return 3;
  if (error.status < 500) return 0;
  return error.code === 'no_runner' ? 1 : 2;
}

const always = (): boolean => true;
const nothing = (): void => {};

/** The one loop that turns attempts into failover. */
class AttemptLoop {
  readonly #exchange: Exchange;
  readonly #plan: Plan;
  readonly #backends: Backends;
  #failure: Failure | undefined;
  /** Only once: a prompt that crashes its runner must not go on to crash them all. */
  #hasTriedOtherRunner = false;
  #fruitlessSteps = 0;

  constructor(exchange: Exchange, plan: Plan, backends: Backends) {
    this.#exchange = exchange;
    this.#plan = plan;
    this.#backends = backends;
  }

  async run(): Promise<Reply> {
    try {
      while (this.#fruitlessSteps < MAX_FRUITLESS_STEPS) {
        const equals = await this.#nextEquals();
        if (!equals) break;
        const slot = await this.#takeSlot(equals);
        const reply = slot && (await this.#attempt(slot));
        if (reply) return reply;
        slot?.release();
      }
      return this.#lastWord();
    } finally {
      this.#failure?.held?.reply.discard();
    }
  }

  async #nextEquals(): Promise<Equals | undefined> {
    const exchange = this.#exchange;
    const early = mayOverlapVerdict(exchange) && this.#plan.next(exchange.caller);
    if (early) return early;
    await awaitClearance(exchange);
    return this.#plan.next(exchange.caller);
  }

  /** A target with no limit needs no slot, and so no trip to the gate. */
  async #takeSlot({ targets, lastResort }: Equals): Promise<Slot | undefined> {
    const exchange = this.#exchange;
    if (exchange.deadline.abortedBy) throw exchange.deadline.abortedBy;
    const candidates: Candidate[] = [];
    for (const target of targets) {
      const backend = await this.#backends.for(target);
      const isBest = candidates.length === 0;
      const error = backend.refusalBy(target) ?? (isBest ? exchange.bodyHold.moveTo(target.providerName) : undefined);
      if (error) this.#failed({ target, error });
      // The next best may be down, and worse than a later priority, so the plan is asked again.
      if (error && isBest) return undefined;
      if (error) continue;
      const candidate = { target, ...backend.needsOf(target) };
      if (isBest && candidate.slots === null) return { target, release: nothing };
      candidates.push(candidate);
    }

    exchange.moveTo(targets[0]);
    const found = await waitForSlot(exchange, this.#plan, candidates, lastResort);
    if (!Array.isArray(found)) return found;
    if (found.length === 0) this.#fruitlessSteps++;
    for (const miss of found.toReversed()) this.#failed(miss);
    if (found[0]) this.#note(found[0].target, null, found[0].error);
    return undefined;
  }

  async #attempt({ target }: Slot): Promise<Reply | undefined> {
    const [exchange, plan] = [this.#exchange, this.#plan];
    const backend = await this.#backends.for(target);
    if (!mayOverlapVerdict(exchange) || !isSafeBeforeVerdict(exchange, plan, target)) await awaitClearance(exchange);
    if (exchange.deadline.abortedBy) throw exchange.deadline.abortedBy;
    // Nothing may be awaited between this check and the call: a drain relies on that.
    if (!plan.mayTry(exchange.caller, target)) {
      this.#fruitlessSteps++;
      return undefined;
    }
    exchange.moveTo(target);
    exchange.bodyHold.moveTo(target.providerName);
    if (exchange.record.attempts.length > 0) exchange.notes = exchange.notes.afresh();
    const attempt: Attempt = { target, wait: exchange.deadline.begin(), isRepeatable: always };
    watchForFreeze(exchange, plan, attempt);

    const end = await backend.attempt(attempt);
    reportAttempt(exchange, plan, target, end);
    if (end.kind === 'replying') {
      this.#note(target, end.reply.status);
      return end.reply;
    }
    attempt.wait.lift();
    this.#afterFailure(attempt, end);
    return undefined;
  }

  /** Throws unless it is safe to go on. */
  #afterFailure(attempt: Attempt, end: Exclude<AttemptEnd, { kind: 'replying' }>): void {
    const exchange = this.#exchange;
    const { target, wait } = attempt;
    const { error } = end;
    const reply = end.kind === 'declined' ? end.reply : undefined;
    this.#note(target, reply?.status ?? null, reply ? undefined : error);
    if (end.kind === 'may_have_run' && !(end.disconnected && attempt.isRepeatable())) throw error;

    const staysInPlan = end.kind !== 'never_sent' && end.otherRunner === true && !this.#hasTriedOtherRunner;
    this.#hasTriedOtherRunner ||= staysInPlan;
    this.#failed({ target, error, held: reply && { reply, wait, inserted: exchange.record.inserted } }, staysInPlan);
  }

  #note({ providerName, modelName }: Target, status: number | null, error?: GatewayError): void {
    const model = modelName === this.#plan.modelName ? undefined : modelName;
    this.#exchange.record.attempts.push({ provider: providerName, model, status, error: error?.code });
  }

  #failed(failure: Failure, staysInPlan = false): void {
    if (!staysInPlan) this.#plan.keepOnly((target) => target !== failure.target);
    const earlier = this.#failure;
    if (earlier && interestOf(earlier) > interestOf(failure)) return;
    earlier?.held?.reply.discard();
    this.#failure = failure;
  }

  /** No target is left to try. */
  #lastWord(): Reply {
    const exchange = this.#exchange;
    const failure = this.#failure;
    const stuck = this.#plan.whyStuck(exchange.caller);
    if (!failure || (stuck && failure.error.status < 500)) {
      throw stuck ?? overloaded(`No provider of the model "${this.#plan.modelName}" can serve this key just now.`);
    }
    exchange.moveTo(failure.target);
    if (!failure.held || exchange.hasBegunReply) throw failure.error;
    this.#failure = undefined;
    exchange.record.inserted = failure.held.inserted;
    exchange.notes = exchange.notes.afresh();
    exchange.deadline.resume(failure.held.wait);
    return failure.held.reply;
  }
}

/** Tries the plan's targets until one is replying. Throws a GatewayError when none will, or when it is not safe to go on. */
export function attemptTargets(exchange: Exchange, plan: Plan, backends: Backends): Promise<Reply> {
  return new AttemptLoop(exchange, plan, backends).run();
}
