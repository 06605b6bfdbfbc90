import pLimit from 'p-limit';
import type { Provider } from '../../../protocol/catalog.ts';
import { FAILURES_TO_TEST } from '../../../protocol/failure-streak.ts';
import { type Finding, Health, type HealthState } from '../../capacity/health.ts';
import type { HealthView, Service } from '../../capacity/outages.ts';
import type { Checkup, FailureReport } from '../../capacity/wire.ts';
import { loadCatalogSince } from '../../catalog/cache.ts';
import { isReachedByRunner } from '../../catalog/route.ts';
import type { Routes } from '../../catalog/routes.ts';
import { askLedger, ledger } from '../../ledger/stub.ts';
import { EMBEDDINGS_PATH, isTestable } from '../../providers/test-call.ts';
import { poolOf } from '../../runners/stubs.ts';
import { within } from '../../timeout.ts';
import { backendFindings, SOME_RUNNER } from './backend-findings.ts';
import type { CheckContext } from './check-context.ts';
import { logChanges, logFailedCheck } from './health-log.ts';
import { Probes } from './probes.ts';
import { TestCalls } from './test-calls.ts';

const STATE_KEY = 'health';
/** A probe this recent answers for the next one that traffic asks for. */
const PROBE_REUSE_MS = 1000;
/** What is down is checked again after a tenth of the time that it has been down, within these bounds. */
const LEAST_RECHECK_MS = 1000;
const MOST_RECHECK_MS = 10_000;
/** A pool reports a runner's arrival, so a provider with none is looked at only in case that report was lost. */
const NO_RUNNER_RECHECK_MS = 5 * 60_000;
/** Fewer than the calls allowed at once, so that providers long dead do not hold up the check of one just frozen. */
const RECHECKS_AT_ONCE = 2;

/** Prometheus gives a scrape 10 s, so the status does not wait for checks that hang; their findings come later. */
const SURVEY_PROBE_WAIT_MS = 5000;
const SURVEY_TEST_WAIT_MS = 2000;

type Gate = Omit<CheckContext, 'health' | 'changed'> & { viewChanged(): void };

const probeId = (name: string, isThorough: boolean): string => `${name} ${isThorough}`;

/** Keeps `Health`: decides when providers are checked, stores what is found, and has the ledger tell every isolate. */
export class Monitor {
  readonly #gate: Gate;
  readonly #storage: DurableObjectStorage;
  readonly #health: Health;
  readonly #probes: Probes;
  readonly #tests: TestCalls;
  readonly #recentProbes = new Map<string, { done: Promise<unknown>; endedMs?: number }>();
  readonly #rechecking = new Set<string>();
  readonly #recheckLimit = pLimit(RECHECKS_AT_ONCE);
  #saved: HealthState;
  #published: Promise<unknown> = Promise.resolve();
  #publishedVersion = 0;
  #catalogVersion = 0;

  constructor(storage: DurableObjectStorage, gate: Gate) {
    this.#gate = gate;
    this.#storage = storage;
    this.#health = new Health(storage.kv.get<HealthState>(STATE_KEY));
    this.#saved = this.#health.state;
    const context = { ...gate, health: this.#health, changed: () => this.#commit() };
    this.#tests = new TestCalls(context);
    this.#probes = new Probes(context, this.#tests);
  }

  get view(): HealthView {
    return this.#health.view;
  }

  async failed({ failure, conclusive, stalled, urgent, catalogVersion }: FailureReport): Promise<void> {
    const name = failure.provider;
    const routes = await this.#routes(catalogVersion);
    const provider = routes.provider(name);
    if (!provider) return;
    this.#probes.setTrusted(name, false);
    if (isTestable(failure.path)) this.#health.suspect(failure, Date.now(), stalled ? FAILURES_TO_TEST : 1);
    else if (conclusive) this.#health.convictUntested(failure, Date.now());
    this.#commit();
    if (!urgent || this.#gate.isDrained(name)) return;
    await within(SURVEY_PROBE_WAIT_MS, this.#probeUnlessRecent(name, provider, routes));
    if (this.#tests.hasAllowance(name)) await within(SURVEY_TEST_WAIT_MS, this.#test(name, provider));
  }

  /** A provider that waited for a runner may now be a server. */
  catalogChanged(version: number): Promise<void> {
    this.#expectCatalog(version);
    return this.#scheduleRecheck();
  }

  drainsChanged(): void {
    this.#tests.endDrained();
  }

  isChecking(name: string): boolean {
    const probes = [true, false].map((isThorough) => this.#recentProbes.get(probeId(name, isThorough)));
    const isProbing = probes.some((probe) => probe && probe.endedMs === undefined);
    return isProbing || this.#rechecking.has(name) || this.#tests.isOpenAt(name);
  }

  served(service: Service): void {
    this.#probes.setTrusted(service.provider, true);
    this.#health.served(service, Date.now());
    this.#commit();
  }

  async silent(name: string, catalogVersion: number): Promise<void> {
    const provider = (await this.#routes(catalogVersion)).provider(name);
    if (provider) await this.#probeUnlessRecent(name, provider);
  }

  async runnersChanged(name: string, gainedRunner: boolean): Promise<void> {
    this.#noteRunners(await this.#routes(0), name);
    // A tunnel's own state takes a probe through it, which is due at once if it was down for lack of a runner.
    if (gainedRunner && this.#health.wholeOutage(name)) await this.#storage.setAlarm(Date.now());
  }

  #noteRunners(routes: Routes, name: string): void {
    this.#health.backendsReported(name, backendFindings(routes, name, this.#gate.runners), Date.now());
    this.#commit();
  }

  /** Checks every provider now, suspects included. */
  async survey(catalogVersion: number): Promise<Map<string, Omit<Checkup, 'waiting'>>> {
    const routes = await this.#routes(catalogVersion);
    const checkups = Object.entries(routes.catalog.providers).map(async ([name, provider]) => {
      const latencyMs = await within(
        SURVEY_PROBE_WAIT_MS,
        this.#probes.probe(name, provider, routes).catch(logFailedCheck),
      );
      await within(SURVEY_TEST_WAIT_MS, this.#test(name, provider, 1));
      this.#noteRunners(routes, name);
      const verdict = this.#verdictOn(routes, name);
      return [name, { ...verdict, latencyMs: typeof latencyMs === 'number' ? latencyMs : null }] as const;
    });
    const found = new Map(await Promise.all(checkups));
    await this.#published;
    return found;
  }

  /** The alarm's work. It waits for no check, so that one which hangs delays no other provider's return. */
  async recheck(): Promise<void> {
    let isIdle = false;
    try {
      const routes = await this.#routes(0);
      for (const name of new Set(this.#health.view.outages.map(({ provider }) => provider))) {
        const provider = routes.provider(name);
        if (provider && !this.#gate.isDrained(name)) void this.#recheckOne(routes, name, provider);
      }
      this.#publish();
      isIdle = await this.#onlyAwaitsRunners(routes);
    } finally {
      await this.#scheduleRecheck(isIdle);
    }
  }

  /** Whether all that is down is so for lack of any runner, and the ledger knows. */
  async #onlyAwaitsRunners(routes: Routes): Promise<boolean> {
    const { runners } = this.#gate;
    const down = (): string[] => [...new Set(this.#health.view.outages.map(({ provider }) => provider))];
    const hasPool = (name: string): boolean => {
      const provider = routes.provider(name);
      return !!provider && isReachedByRunner(provider);
    };
    if (!down().every(hasPool)) return false;
    // An object that the alarm has woken knows neither yet.
    const unknown = down().filter((name) => !runners.get(name));
    await within(LEAST_RECHECK_MS, Promise.all([this.#published, ...unknown.map((name) => runners.refresh(name))]));
    const isPublished = this.#health.view.version === this.#publishedVersion;
    return isPublished && down().every((name) => hasPool(name) && runners.get(name)?.runners === 0);
  }

  async #recheckOne(routes: Routes, name: string, provider: Provider): Promise<void> {
    if (this.#rechecking.has(name)) return;
    this.#rechecking.add(name);
    await this.#recheckLimit(() =>
      this.#gate.isDrained(name) ? null : this.#probes.probe(name, provider, routes),
    ).catch(logFailedCheck);
    this.#rechecking.delete(name);
    // The provider may have changed its type.
    if (!isReachedByRunner(provider)) this.#noteRunners(routes, name);
    await this.#test(name, provider);
  }

  /** Makes the test calls that are due, or has a provider's runners make them. Never rejects. */
  async #test(name: string, provider: Provider, leastFailures?: number): Promise<void> {
    const outage = this.#health.wholeOutage(name);
    if ((outage && !outage.advisory) || this.#gate.isDrained(name)) return;
    const tests = this.#health.testsDue(name, Date.now(), leastFailures).map((test) => {
      if (provider.type === 'openai') return this.#tests.settle(test, provider);
      this.#health.tested(test, undefined, Date.now());
      this.#commit();
      return poolOf(this.#gate.env, name).test(test.model, test.path === EMBEDDINGS_PATH ? 'embed' : 'generate');
    });
    await Promise.all(tests).catch(logFailedCheck);
  }

  #verdictOn(routes: Routes, name: string): Pick<Checkup, 'up' | 'detail'> {
    const models = routes.servedBy(name).map(({ servedModel }) => servedModel);
    const findings: Finding[] = this.#health.view.outages
      .filter((it) => it.provider === name && (it.model === undefined || [...models, SOME_RUNNER].includes(it.model)))
      .toSorted((a, b) => Number(a.model !== undefined) - Number(b.model !== undefined));
    const worst = findings.find(({ partial }) => !partial) ?? findings[0];
    return { up: !worst || worst.partial === true, detail: worst?.cause ?? null };
  }

  /** A probe of the same kind that is under way is always joined. Never rejects. */
  #probeUnlessRecent(name: string, provider: Provider, routes?: Routes): Promise<unknown> {
    const id = probeId(name, !!routes);
    const recent = this.#recentProbes.get(id);
    if (recent && (recent.endedMs === undefined || Date.now() - recent.endedMs < PROBE_REUSE_MS)) return recent.done;
    const probe: { done: Promise<unknown>; endedMs?: number } = {
      done: this.#probes
        .probe(name, provider, routes)
        .catch(logFailedCheck)
        .then(() => {
          probe.endedMs = Date.now();
        }),
    };
    this.#recentProbes.set(id, probe);
    return probe.done;
  }

  /** KV may go on serving the one before for a minute. */
  #expectCatalog(version: number): void {
    this.#catalogVersion = Math.max(this.#catalogVersion, version);
  }

  async #routes(version: number): Promise<Routes> {
    this.#expectCatalog(version);
    const routes = await loadCatalogSince(this.#gate.env, this.#catalogVersion);
    const isListed = (name: string, model?: string): boolean =>
      model === undefined
        ? routes.provider(name) !== undefined
        : routes.servedBy(name).some(({ servedModel }) => servedModel === model);
    this.#health.prune(isListed, Date.now());
    this.#commit();
    return routes;
  }

  #commit(): void {
    const [before, { state }] = [this.#saved, this.#health];
    if (state === before) return;
    this.#saved = state;
    this.#storage.kv.put(STATE_KEY, state);
    if (state.version === before.version) return;
    logChanges(before, state);
    this.#gate.viewChanged();
    this.#publish();
    void this.#scheduleRecheck();
  }

  #publish(): void {
    const { view } = this.#health;
    if (view.version === this.#publishedVersion) return;
    this.#published = askLedger(async () => {
      await ledger(this.#gate.env).setHealth(view);
      this.#publishedVersion = Math.max(this.#publishedVersion, view.version);
    });
  }

  /** The alarm also repeats a publication that failed. It is only ever brought forward. */
  async #scheduleRecheck(isIdle = false): Promise<void> {
    const { outages, version } = this.#health.state;
    if (outages.length === 0 && version === this.#publishedVersion) return;
    const now = Date.now();
    const youngestMs = now - Math.max(...outages.map(({ sinceMs }) => sinceMs), outages.length ? 0 : now);
    const soonMs = Math.min(MOST_RECHECK_MS, Math.max(LEAST_RECHECK_MS, youngestMs / 10));
    const dueMs = now + (isIdle ? NO_RUNNER_RECHECK_MS : soonMs);
    if (dueMs < ((await this.#storage.getAlarm()) ?? Number.POSITIVE_INFINITY)) await this.#storage.setAlarm(dueMs);
  }
}
