import pLimit from 'p-limit';
import type { OpenAiProvider } from '../../../protocol/catalog.ts';
import type { Failure } from '../../capacity/health.ts';
import { probe, probeTimeoutMs } from '../../providers/probe.ts';
import { CHAT_PATH, EMBEDDINGS_PATH, type TestResult, testCall } from '../../providers/test-call.ts';
import type { CheckContext } from './check-context.ts';

const QUICK_TESTS_AT_ONCE = 2;
/** Of the calls that may be under way at once; probes have the rest. One is for tests that are expected to hang. */
export const TESTS_AT_ONCE = QUICK_TESTS_AT_ONCE + 1;
/** A caller whose prompts keep failing earns a provider this many test calls at once, and then one a second. */
const PASSED_TESTS_BURST = 10;
const PASSED_TEST_GAP_MS = 1000;
const SLOT_WAIT_MS = 2000;
/** Calls that hang hold every slot until they time out, and the first to come free has to be the test's. */
const STALL_SLOT_WAIT_MS = 10 * 60_000;
const NO_TURN = Symbol('no turn');

/** Makes test calls to servers, and tells `health` what they show. */
export class TestCalls {
  readonly #context: CheckContext;
  readonly #limit = pLimit(QUICK_TESTS_AT_ONCE);
  readonly #slowLimit = pLimit(1);
  /** Ends the slow test, once it has given its verdict and is open only in case a model is loading. */
  #overdue: AbortController | undefined;
  /** What ends each call that is open, with its provider. */
  readonly #open = new Map<AbortController, string>();
  readonly #underWay = new Map<string, Promise<void>>();
  /** When each provider's passed tests will have been paid off. */
  readonly #paidOffMs = new Map<string, number>();

  constructor(context: CheckContext) {
    this.#context = context;
  }

  hasAllowance(provider: string): boolean {
    return (this.#paidOffMs.get(provider) ?? 0) - Date.now() < PASSED_TESTS_BURST * PASSED_TEST_GAP_MS;
  }

  /** Tests a service, or joins the test of it that is under way. */
  settle(test: Failure, provider: OpenAiProvider): Promise<void> {
    const id = JSON.stringify([test.provider, test.model, test.path]);
    const underWay = this.#underWay.get(id) ?? this.#settle(test, provider).finally(() => this.#underWay.delete(id));
    this.#underWay.set(id, underWay);
    return underWay;
  }

  /**
   * One call, within the provider's `max_concurrency`, and none to a provider that is drained. It needs a slot and a
   * turn, and holds neither for long without the other: callers want the slot, and other providers' tests the turn.
   */
  async call(test: Failure, provider: OpenAiProvider, onOverdue?: (cause: string) => void): Promise<TestResult> {
    const context = this.#context;
    const send = (): Promise<TestResult> => this.#send(test, provider, onOverdue);
    const sendIfTurnIsFree = async (): Promise<TestResult | typeof NO_TURN> =>
      this.#isTurnFree(test) ? this.#inTurn(test, send) : NO_TURN;
    const slotWaitMs = test.timedOut ? STALL_SLOT_WAIT_MS : SLOT_WAIT_MS;
    for (;;) {
      const slotFirst = await context.withSlot(test, provider, slotWaitMs, sendIfTurnIsFree);
      if (slotFirst !== NO_TURN) return slotFirst ?? { verdict: 'unanswered' };
      const turnFirst = await this.#inTurn(test, () => context.withSlot(test, provider, SLOT_WAIT_MS, send));
      if (turnFirst) return turnFirst;
    }
  }

  isOpenAt(provider: string): boolean {
    return [...this.#open.values()].includes(provider);
  }

  endDrained(): void {
    for (const [end, provider] of this.#open) if (this.#context.isDrained(provider)) end.abort();
  }

  #isTurnFree({ timedOut }: Failure): boolean {
    if (timedOut && this.#overdue) return true;
    const { activeCount, pendingCount, concurrency } = timedOut ? this.#slowLimit : this.#limit;
    return activeCount + pendingCount < concurrency;
  }

  #inTurn<T>({ timedOut }: Failure, work: () => Promise<T>): Promise<T> {
    if (!timedOut) return this.#limit(work);
    this.#overdue?.abort();
    this.#overdue = undefined;
    return this.#slowLimit(work);
  }

  async #send(test: Failure, provider: OpenAiProvider, onOverdue?: (cause: string) => void): Promise<TestResult> {
    if (this.#context.isDrained(test.provider)) return { verdict: 'unanswered' };
    const end = new AbortController();
    this.#open.set(end, test.provider);
    try {
      return await testCall(this.#context.env, provider, test, end.signal, (cause) => {
        // A busy engine may keep any call waiting, so silence convicts only if real calls have timed out too.
        if (test.timedOut) onOverdue?.(cause);
        if (test.timedOut && this.#slowLimit.pendingCount === 0) this.#overdue = end;
        else end.abort();
      });
    } finally {
      this.#open.delete(end);
      if (this.#overdue === end) this.#overdue = undefined;
    }
  }

  async #settle(test: Failure, provider: OpenAiProvider): Promise<void> {
    const { health, changed } = this.#context;
    const record = (cause: string | undefined, otherApiWorks?: boolean): void => {
      health.tested(test, cause, Date.now(), otherApiWorks);
      changed();
    };
    const result = await this.call(test, provider, record);
    if (result.verdict === 'unanswered') return;
    if (result.verdict !== 'failed' || (result.status === 404 && (await this.#onlyLacksApi(test, provider)))) {
      const paidOffMs = Math.max(Date.now(), this.#paidOffMs.get(test.provider) ?? 0);
      this.#paidOffMs.set(test.provider, paidOffMs + PASSED_TEST_GAP_MS);
      return record(undefined);
    }
    const isNews = !health.isDown(test);
    record(result.cause);
    if (!isNews) return;
    // It may be a call that this model was never meant for, such as chat with an embedding model.
    const other = { ...test, path: test.path === CHAT_PATH ? EMBEDDINGS_PATH : CHAT_PATH, timedOut: false };
    if ((await this.call(other, provider)).verdict === 'served' && health.isDown(test)) record(result.cause, true);
  }

  /** A 404 is a wrong URL or a missing model, unless the server lists the model or the API is one that many lack. */
  async #onlyLacksApi({ provider: name, model, path }: Failure, provider: OpenAiProvider): Promise<boolean> {
    if (path !== CHAT_PATH && path !== EMBEDDINGS_PATH) return true;
    const { env, isDrained } = this.#context;
    const listing = await this.#limit(() =>
      isDrained(name) ? undefined : probe(env, name, provider, probeTimeoutMs(provider)),
    );
    return !listing || listing.models.some(({ id }) => id === model);
  }
}
