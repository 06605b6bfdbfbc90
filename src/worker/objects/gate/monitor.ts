import pLimit from 'p-limit';
import type { Provider } from '../../../protocol/catalog.ts';
import { Health, type HealthState } from '../../capacity/health.ts';
import type { HealthView, Service } from '../../capacity/outages.ts';
import type { Checkup, FailureReport } from '../../capacity/wire.ts';
import { loadCatalogSince } from '../../catalog/cache.ts';
import type { Routes } from '../../catalog/routes.ts';
import { askLedger, ledger } from '../../ledger/stub.ts';
import { isTestable } from '../../providers/test-call.ts';
import { noRunner } from '../../runners/channel.ts';
import type { PoolCapacity } from '../../runners/wire.ts';
import { type CheckSurroundings, Checks } from './checks.ts';

const STATE_KEY = 'health';
/** A probe this recent answers for the next one that traffic asks for. */
const PROBE_REUSE_MS = 1000;
/** What is down is checked again after a tenth of the time that it has been down, within these bounds. */
const LEAST_RECHECK_MS = 1000;
const MOST_RECHECK_MS = 10_000;
/** Fewer than the calls allowed at once, so that providers long dead do not hold up the check of one just frozen. */
const RECHECKS_AT_ONCE = 2;

type Surroundings = Omit<CheckSurroundings, 'health' | 'changed'> & { viewChanged(): void };

/** Keeps `Health`: decides when providers are checked, stores what is found, and has the ledger tell every isolate. */
export class Monitor {
  readonly #gate: Surroundings;
  readonly #storage: DurableObjectStorage;
  readonly #health: Health;
  readonly #checks: Checks;
  readonly #recentProbes = new Map<string, { done: Promise<unknown>; endedMs?: number }>();
  readonly #rechecking = new Set<string>();
  readonly #recheckLimit = pLimit(RECHECKS_AT_ONCE);
  #saved: HealthState;
  #published: Promise<unknown> = Promise.resolve();
  #publishedVersion = 0;
  #catalogVersion = 0;

  constructor(storage: DurableObjectStorage, gate: Surroundings) {
    this.#gate = gate;
    this.#storage = storage;
    this.#health = new Health(storage.kv.get<HealthState>(STATE_KEY));
    this.#saved = this.#health.state;
    this.#checks = new Checks({ ...gate, health: this.#health, changed: () => this.#commit() });
  }

  get view(): HealthView {
    return this.#health.view;
  }

  async failed({ failure, conclusive, urgent, catalogVersion }: FailureReport): Promise<void> {
    const routes = await this.#routes(catalogVersion);
    const provider = routes.provider(failure.provider);
    if (provider?.type !== 'openai') return;
    this.#checks.distrust(failure.provider);
    if (isTestable(failure.path)) this.#health.suspect(failure, Date.now());
    else if (conclusive) this.#health.convictUntested(failure, Date.now());
    this.#commit();
    if (!urgent) return;
    await this.#probeUnlessRecent(routes, failure.provider, provider, 0);
    await this.#checks.test(failure.provider, provider);
  }

  served(service: Service): void {
    this.#health.served(service, Date.now());
    this.#commit();
  }

  async silent(name: string, catalogVersion: number): Promise<void> {
    const routes = await this.#routes(catalogVersion);
    const provider = routes.provider(name);
    if (provider) await this.#probeUnlessRecent(routes, name, provider, PROBE_REUSE_MS);
  }

  async runnersChanged(name: string, { backends }: PoolCapacity, gainedRunner: boolean): Promise<void> {
    const faults = backends.flatMap(({ name: model, alias, fault: its }) =>
      its ? [model, ...(alias ? [alias] : [])].map((each): [string, typeof its] => [each, its]) : [],
    );
    this.#health.backendsReported(name, faults, Date.now());
    this.#commit();
    // A tunnel's own state takes a probe through it, which is due at once if it was down for lack of a runner.
    if (gainedRunner && this.#health.view.outages.some((it) => it.provider === name && it.model === undefined)) {
      await this.#storage.setAlarm(Date.now());
    }
  }

  /** Checks every provider now, suspects included. */
  async survey(catalogVersion: number): Promise<Map<string, Omit<Checkup, 'waiting'>>> {
    const routes = await this.#routes(catalogVersion);
    const checkups = Object.entries(routes.catalog.providers).map(async ([name, provider]) => {
      const latencyMs = await this.#checks.probe(routes, name, provider);
      await this.#checks.test(name, provider, 1);
      return [name, { ...this.#verdictOn(routes, name, provider), latencyMs }] as const;
    });
    const found = new Map(await Promise.all(checkups));
    await this.#published;
    return found;
  }

  /** The alarm's work. It waits for no check, so that one which hangs delays no other provider's return. */
  async recheck(): Promise<void> {
    try {
      const routes = await this.#routes(0);
      for (const name of new Set(this.#health.view.outages.map(({ provider }) => provider))) {
        const provider = routes.provider(name);
        if (provider && !this.#gate.isDrained(name)) void this.#recheckOne(routes, name, provider);
      }
      this.#publish();
    } finally {
      await this.#scheduleRecheck();
    }
  }

  async #recheckOne(routes: Routes, name: string, provider: Provider): Promise<void> {
    if (this.#rechecking.has(name)) return;
    this.#rechecking.add(name);
    await this.#recheckLimit(async () => {
      await this.#checks.probe(routes, name, provider);
      await this.#checks.test(name, provider);
    }).catch(logFailedCheck);
    this.#rechecking.delete(name);
  }

  #verdictOn(routes: Routes, name: string, provider: Provider): Pick<Checkup, 'up' | 'detail'> {
    const models = routes.servedBy(name).map(({ servedModel }) => servedModel);
    const outages = this.#health.view.outages
      .filter((outage) => outage.provider === name && (outage.model === undefined || models.includes(outage.model)))
      .toSorted((a, b) => Number(a.model !== undefined) - Number(b.model !== undefined));
    const cause =
      outages.find(({ partial }) => !partial)?.cause ??
      (provider.type === 'runner' ? this.#lackOfRunners(name, models) : undefined);
    return { up: cause === undefined, detail: cause ?? outages[0]?.cause ?? null };
  }

  #lackOfRunners(name: string, models: string[]): string | undefined {
    const { runners } = this.#gate;
    const capacity = runners.get(name);
    if (!capacity?.runners) return 'No runner is connected.';
    const absent = models.find((model) => !runners.backend(name, model));
    return capacity.fault?.cause ?? (absent && (capacity.missing ?? noRunner(name, absent).message));
  }

  /** A probe that is under way is always joined. */
  #probeUnlessRecent(routes: Routes, name: string, provider: Provider, reuseMs: number): Promise<unknown> {
    const recent = this.#recentProbes.get(name);
    if (recent && (recent.endedMs === undefined || Date.now() - recent.endedMs < reuseMs)) return recent.done;
    const probe: { done: Promise<unknown>; endedMs?: number } = {
      done: this.#checks
        .probe(routes, name, provider)
        .catch(logFailedCheck)
        .then(() => {
          probe.endedMs = Date.now();
        }),
    };
    this.#recentProbes.set(name, probe);
    return probe.done;
  }

  async #routes(version: number): Promise<Routes> {
    this.#catalogVersion = Math.max(this.#catalogVersion, version);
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
  async #scheduleRecheck(): Promise<void> {
    const { outages, version } = this.#health.state;
    if (outages.length === 0 && version === this.#publishedVersion) return;
    const now = Date.now();
    const youngestMs = now - Math.max(...outages.map(({ sinceMs }) => sinceMs), outages.length ? 0 : now);
    const dueMs = now + Math.min(MOST_RECHECK_MS, Math.max(LEAST_RECHECK_MS, youngestMs / 10));
    if (dueMs < ((await this.#storage.getAlarm()) ?? Number.POSITIVE_INFINITY)) await this.#storage.setAlarm(dueMs);
  }
}

function logFailedCheck(error: unknown): void {
  console.error(JSON.stringify({ event: 'health_check_failed', error: `${error}` }));
}

function logChanges(before: HealthState, after: HealthState): void {
  const log = (event: string, these: HealthState, those: HealthState): void => {
    for (const { provider, model, path, cause } of these.outages) {
      if (those.outages.some((it) => it.provider === provider && it.model === model && it.path === path)) continue;
      console.warn(JSON.stringify({ event, provider, model, path, cause }));
    }
  };
  log('provider_down', after, before);
  log('provider_recovered', before, after);
}
