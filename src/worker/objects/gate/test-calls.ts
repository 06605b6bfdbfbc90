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

/** Makes test calls to servers, and tells `health` what they show. */
export class TestCalls {
  readonly #context: CheckContext;
  readonly #limit = pLimit(QUICK_TESTS_AT_ONCE);
  readonly #slowLimit = pLimit(1);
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

  /** One call, within the provider's `max_concurrency`, and none to a provider that is drained. */
  async call(test: Failure, provider: OpenAiProvider, onOverdue?: (cause: string) => void): Promise<TestResult> {
    const context = this.#context;
    const limit = test.timedOut ? this.#slowLimit : this.#limit;
    const overdue = (cause: string): boolean => {
      onOverdue?.(cause);
      return limit.pendingCount === 0;
    };
    const call = async (): Promise<TestResult | undefined> =>
      context.isDrained(test.provider) ? undefined : testCall(context.env, provider, test, overdue);
    return (await context.withSlot(test, provider, () => limit(call))) ?? { verdict: 'unanswered' };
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
    const { models } = await this.#limit(() => probe(this.#context.env, name, provider, probeTimeoutMs(provider)));
    return models.some(({ id }) => id === model);
  }
}
