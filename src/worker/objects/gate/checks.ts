import pLimit from 'p-limit';
import type { OpenAiProvider, Provider } from '../../../protocol/catalog.ts';
import type { Fault } from '../../../protocol/runner-frames.ts';
import { HEALTH_PATH } from '../../../protocol/runner-socket.ts';
import type { Failure, Health } from '../../capacity/health.ts';
import { isReachedByRunner } from '../../catalog/route.ts';
import type { Routes } from '../../catalog/routes.ts';
import type { Env } from '../../env.ts';
import { MAX_CALLS_AT_ONCE, type Probe, probe, probeTimeoutMs } from '../../providers/probe.ts';
import { CHAT_PATH, isTestable, type TestResult, testCall } from '../../providers/test-call.ts';
import { poolOf } from '../../runners/stubs.ts';
import type { RunnerCapacities } from './runner-capacities.ts';

/** A test call may cost money, so one that has explained an odd probe is not made again for this long. */
const EXPLAINED_MS = 60_000;

export interface CheckSurroundings {
  readonly env: Env;
  readonly health: Health;
  readonly runners: RunnerCapacities;
  isDrained(provider: string): boolean;
  /** Runs a test call within the provider's `max_concurrency`. Undefined if no slot came free soon. */
  withSlot<T>(test: Failure, provider: OpenAiProvider, work: () => Promise<T>): Promise<T | undefined>;
  /** Call after each change to `health`. */
  changed(): void;
}

const succeeded = ({ status }: Probe): boolean => status !== null && status < 300;

/** What is odd about a server that answers, if anything. */
function doubtOf(listing: Probe, health: Probe): string | undefined {
  if (health.status !== null && health.status >= 500) return `Its /health answers ${health.status}.`;
  if (listing.status === null || succeeded(listing)) return undefined;
  if (listing.status !== 404 && listing.status !== 405)
    return `It answers ${listing.status} when asked for its models.`;
  return succeeded(health)
    ? undefined
    : `It answers ${listing.status} for its models and for chat. Its URL is likely wrong.`;
}

/** Finds out how a provider is, by probes and test calls, and tells `health`. */
export class Checks {
  readonly #gate: CheckSurroundings;
  readonly #limit = pLimit(MAX_CALLS_AT_ONCE);
  readonly #explained = new Map<string, { doubt: string; atMs: number }>();
  /** Checks overlap, and one that hung must not overwrite what a later one found. */
  readonly #newestProbe = new Map<string, number>();
  readonly #testsUnderWay = new Map<string, Promise<void>>();
  #probes = 0;

  constructor(gate: CheckSurroundings) {
    this.#gate = gate;
  }

  /** Real traffic has failed there, so an earlier test call explains nothing any more. */
  distrust(provider: string): void {
    this.#explained.delete(provider);
  }

  /** Probes the provider as a whole, and gives the latency of a server that answered. */
  async probe(routes: Routes, name: string, provider: Provider): Promise<number | null> {
    const { env, health, runners } = this.#gate;
    const number = ++this.#probes;
    let found: { fault?: Fault; latencyMs?: number } = {};
    if (isReachedByRunner(provider)) {
      runners.set(name, await poolOf(env, name).probe(probeTimeoutMs(provider)));
      found = { fault: runners.get(name)?.fault };
    }
    if (provider.type === 'openai' && !found.fault) found = await this.#probeServer(routes, name, provider);
    // What runners say of themselves reaches `health` through `runners`, in their pool's own order.
    if (provider.type === 'openai' && number > (this.#newestProbe.get(name) ?? 0)) {
      this.#newestProbe.set(name, number);
      health.probed(name, found.fault, Date.now());
      this.#gate.changed();
    }
    return found.latencyMs ?? null;
  }

  /** Makes the test calls that are due. Runners test their own backends. */
  async test(name: string, provider: Provider, leastFailures?: number): Promise<void> {
    const { health } = this.#gate;
    const isAllDown = health.view.outages.some((outage) => outage.provider === name && outage.model === undefined);
    if (provider.type !== 'openai' || isAllDown) return;
    const tests = health.testsDue(name, Date.now(), leastFailures).filter(({ path }) => isTestable(path));
    await Promise.all(tests.map((test) => this.#testOnce(test, provider)));
  }

  #testOnce(test: Failure, provider: OpenAiProvider): Promise<void> {
    const id = JSON.stringify([test.provider, test.model, test.path]);
    const run = async (): Promise<void> => {
      const result = await this.#call(test, provider).finally(() => this.#testsUnderWay.delete(id));
      if (result.verdict === 'unanswered') return;
      this.#gate.health.tested(test, result.verdict === 'failed' ? result.cause : undefined, Date.now());
      this.#gate.changed();
    };
    const underWay = this.#testsUnderWay.get(id) ?? run();
    this.#testsUnderWay.set(id, underWay);
    return underWay;
  }

  async #call(test: Failure, provider: OpenAiProvider): Promise<TestResult> {
    const call = (): Promise<TestResult | undefined> =>
      this.#limit(() => (this.#gate.isDrained(test.provider) ? undefined : testCall(this.#gate.env, provider, test)));
    return (await this.#gate.withSlot(test, provider, call)) ?? { verdict: 'unanswered' };
  }

  async #probeServer(
    routes: Routes,
    name: string,
    provider: OpenAiProvider,
  ): Promise<{ fault?: Fault; latencyMs?: number }> {
    const ask = (path: string): Promise<Probe> =>
      this.#limit(() => probe(this.#gate.env, name, provider, probeTimeoutMs(provider), { path, withModels: false }));
    const [listing, health] = await Promise.all([ask('models'), ask(HEALTH_PATH)]);
    if (listing.error) {
      const frozen = listing.error.code === 'provider_timeout';
      // Any answer from /health but a good one may be a proxy's own.
      return frozen && succeeded(health) ? {} : { fault: { cause: listing.error.message, frozen } };
    }
    const doubt = doubtOf(listing, health);
    const isSick = doubt !== undefined && !(await this.#explains(doubt, listing, routes, name, provider));
    return { fault: isSick ? { cause: doubt } : undefined, latencyMs: listing.latencyMs };
  }

  /** A key may be barred from the model list, and a proxy may answer for /health, while all real calls are served. */
  async #explains(
    doubt: string,
    listing: Probe,
    routes: Routes,
    name: string,
    provider: OpenAiProvider,
  ): Promise<boolean> {
    const explained = this.#explained.get(name);
    if (explained?.doubt === doubt && Date.now() - explained.atMs < EXPLAINED_MS) return true;
    const model = routes.servedBy(name)[0]?.servedModel;
    if (model === undefined) return false;
    const { verdict } = await this.#call(
      { provider: name, model, path: CHAT_PATH, stream: false, timedOut: false },
      provider,
    );
    const onlyLacksList = listing.status === 404 || listing.status === 405;
    if (verdict !== 'served' && !(onlyLacksList && verdict !== 'failed')) return false;
    this.#explained.set(name, { doubt, atMs: Date.now() });
    return true;
  }
}
