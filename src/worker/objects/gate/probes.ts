import pLimit from 'p-limit';
import type { OpenAiProvider, Provider } from '../../../protocol/catalog.ts';
import { HEALTH_PATH } from '../../../protocol/runner-socket.ts';
import type { Finding } from '../../capacity/health.ts';
import { isReachedByRunner } from '../../catalog/route.ts';
import type { Routes } from '../../catalog/routes.ts';
import { MAX_CALLS_AT_ONCE, type Probe, probe, probeTimeoutMs } from '../../providers/probe.ts';
import { CHAT_PATH, EMBEDDINGS_PATH, type TestResult } from '../../providers/test-call.ts';
import { poolOf } from '../../runners/stubs.ts';
import type { CheckContext } from './check-context.ts';
import { TESTS_AT_ONCE, type TestCalls } from './test-calls.ts';

/** SGLang's /health waits behind real work. */
const HEALTH_TIMEOUT_MS = 2000;
/** A test call may cost money, so a server that has served a call in spite of an odd probe is trusted for this long. */
const TRUST_MS = 60_000;

/** What is odd about a server that answers, if anything. */
function oddityOf(listing: number, health: number | null): string | undefined {
  if (health !== null && health >= 500) return `Its /health answers ${health}.`;
  if (listing < 300) return undefined;
  if (listing !== 404 && listing !== 405) return `It answers ${listing} when asked for its models.`;
  const isHealthy = health !== null && health < 300;
  return isHealthy ? undefined : `It answers ${listing} for its models and for calls. Its URL is likely wrong.`;
}

/**
 * A key may be barred from the model list, and a proxy may answer for /health, while all real calls are served. So an
 * oddity is a fault only if test calls fail too; and a 4xx may only mean that they were not this model's kind of call.
 */
function findingOf(oddity: string, tests: TestResult[]): Finding | undefined {
  if (tests.some(({ verdict }) => verdict === 'served')) return undefined;
  const statuses = tests.flatMap((test) => (test.verdict === 'failed' ? [test.status ?? 500] : []));
  if (statuses.some((status) => status < 400 || status >= 500)) return { cause: oddity };
  return statuses.length === tests.length ? { cause: oddity, advisory: true } : undefined;
}

/** Finds out how a provider is as a whole, and tells `health`. */
export class Probes {
  readonly #context: CheckContext;
  readonly #tests: TestCalls;
  readonly #limit = pLimit(MAX_CALLS_AT_ONCE - TESTS_AT_ONCE);
  readonly #trustedUntilMs = new Map<string, number>();
  /** Probes overlap, and one that hung must not overwrite what a later one found. */
  readonly #newest = new Map<string, number>();
  #count = 0;

  constructor(context: CheckContext, tests: TestCalls) {
    this.#context = context;
    this.#tests = tests;
  }

  /** A real call has been served there, or has failed. */
  setTrusted(provider: string, isTrusted: boolean): void {
    this.#trustedUntilMs.set(provider, isTrusted ? Date.now() + TRUST_MS : 0);
  }

  /**
   * Gives the latency of a server that answered. Without `routes` it asks only whether the provider answers at all,
   * which has to be quick.
   */
  async probe(name: string, provider: Provider, routes?: Routes): Promise<number | null> {
    const { env, runners, isDrained } = this.#context;
    const number = ++this.#count;
    const record = (finding: Finding | undefined): null => {
      if (number < (this.#newest.get(name) ?? 0)) return null;
      this.#newest.set(name, number);
      this.#context.health.probed(name, finding, Date.now());
      this.#context.changed();
      return null;
    };
    if (isReachedByRunner(provider)) {
      await runners.set(name, await poolOf(env, name).probe(probeTimeoutMs(provider), !!routes && !isDrained(name)));
    }
    // What runners say of their backends reaches `health` through `runners`, in their pool's own order.
    if (provider.type === 'runner') return routes ? record(undefined) : null;
    const frozenTunnel = provider.via && runners.get(name)?.fault;
    if (frozenTunnel) return record(frozenTunnel);

    const { status, error, latencyMs } = await this.#get(name, provider, 'models', probeTimeoutMs(provider));
    if (status === null) return record({ cause: error?.message ?? '', frozen: error?.code === 'provider_timeout' });
    const finding = routes && (await this.#examine(name, provider, routes, status));
    // It answers, so it is at least not frozen, whatever else was found before.
    const earlier = this.#context.health.wholeOutage(name);
    if (routes && finding !== 'unsettled') record(finding);
    else if (earlier?.frozen) record(undefined);
    return latencyMs;
  }

  #get(name: string, provider: OpenAiProvider, path: string, timeoutMs: number): Promise<Probe> {
    return this.#limit(() => probe(this.#context.env, name, provider, timeoutMs, { path, withModels: false }));
  }

  async #examine(
    name: string,
    provider: OpenAiProvider,
    routes: Routes,
    listing: number,
  ): Promise<Finding | undefined | 'unsettled'> {
    const oddity = oddityOf(listing, (await this.#get(name, provider, HEALTH_PATH, HEALTH_TIMEOUT_MS)).status);
    if (!oddity) return undefined;
    const model = routes.servedBy(name)[0]?.servedModel;
    if (model === undefined || this.#context.isDrained(name)) return { cause: oddity, advisory: true };
    if (Date.now() < (this.#trustedUntilMs.get(name) ?? 0)) return undefined;

    const tests: TestResult[] = [];
    for (const path of [CHAT_PATH, EMBEDDINGS_PATH]) {
      tests.push(await this.#tests.call({ provider: name, model, path, stream: false, timedOut: false }, provider));
      if (tests[0]?.verdict === 'unanswered' || this.#context.isDrained(name)) return 'unsettled';
      if (tests[0]?.verdict === 'served') break;
    }
    const finding = findingOf(oddity, tests);
    if (!finding) this.setTrusted(name, true);
    return finding;
  }
}
