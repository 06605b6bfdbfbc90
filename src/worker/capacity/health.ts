import { FAILURES_TO_TEST, UNTESTED_OUTAGE_MS } from '../../protocol/failure-streak.ts';
import { covers, type HealthView, isRefutedBy, type Outage, type Service } from './outages.ts';

/** A failure older than this no longer earns a test call. */
const SUSPICION_MS = 10 * 60_000;
/** An API that fails while others work may be one that the model never had, and that nobody calls again. */
const PARTIAL_OUTAGE_MS = 10 * 60_000;

/** A call that failed in a way that may be the provider's fault. A test call is made in the same way. */
export interface Failure extends Service {
  readonly stream: boolean;
  readonly timedOut: boolean;
}

export type Finding = Omit<Outage, keyof Service>;

interface KeptOutage extends Outage {
  readonly sinceMs: number;
  readonly untilMs?: number;
  /** The call that failed, and that has to work for the outage to end. */
  readonly test?: Failure;
}

interface Suspicion {
  readonly last: Failure;
  readonly failures: number;
  readonly atMs: number;
}

export interface HealthState {
  readonly version: number;
  readonly outages: readonly KeptOutage[];
  readonly suspicions: readonly Suspicion[];
}

const isSameTarget = (a: Service, b: Partial<Service>): boolean => a.provider === b.provider && a.model === b.model;

const isOfService = (outage: Outage, service: Service): boolean => outage.path !== undefined && covers(outage, service);

const publicPart = ({ sinceMs: _since, untilMs: _until, test: _test, ...outage }: KeptOutage): Outage => outage;

/**
 * Turns failures, probes and test calls into outages. Real traffic only raises suspicion, since a caller's own prompt
 * can cause any error; what convicts is a probe or a test call of IOP's own. It does no I/O and reads no clock.
 */
export class Health {
  #state: HealthState;
  #view: HealthView;

  constructor(state: HealthState = { version: 0, outages: [], suspicions: [] }) {
    this.#state = state;
    this.#view = { version: state.version, outages: state.outages.map(publicPart) };
  }

  /** Each of these is a new object after a change, and only then. */
  get state(): HealthState {
    return this.#state;
  }

  get view(): HealthView {
    return this.#view;
  }

  wholeOutage(name: string): Outage | undefined {
    return this.#view.outages.find(({ provider, model }) => provider === name && model === undefined);
  }

  suspect(failure: Failure, nowMs: number, count = 1): void {
    const earlier = this.#state.suspicions.find(({ last }) => isSameTarget(last, failure));
    const failures = count + (earlier && nowMs - earlier.atMs < SUSPICION_MS ? earlier.failures : 0);
    const others = this.#state.suspicions.filter((suspicion) => suspicion !== earlier);
    this.#state = { ...this.#state, suspicions: [...others, { last: failure, failures, atMs: nowMs }] };
  }

  /** For an API that takes no test call, once a streak of failures is conclusive. */
  convictUntested({ provider, model, path }: Service, nowMs: number): void {
    const cause = `Several different calls to ${path} of ${model} failed in a row.`;
    const outage = { provider, model, path, cause, untilMs: nowMs + UNTESTED_OUTAGE_MS };
    this.#replace((other) => isOfService(other, outage), [outage], nowMs);
  }

  /** The test calls that would settle something: for suspects, and for services that are down. */
  testsDue(provider: string, nowMs: number, leastFailures = FAILURES_TO_TEST): Failure[] {
    const retests = this.#state.outages.flatMap(({ test }) => test ?? []);
    const suspects = this.#state.suspicions
      .filter(({ failures, atMs }) => failures >= leastFailures && nowMs - atMs < SUSPICION_MS)
      .map(({ last }) => last)
      .filter((last) => !retests.some((test) => isSameTarget(test, last) && test.path === last.path));
    return [...retests, ...suspects].filter((test) => test.provider === provider);
  }

  isDown(service: Service): boolean {
    return this.#state.outages.some((outage) => isOfService(outage, service));
  }

  /** A suspicion outlasts a failed test, so that one failure on another API of that model is enough to test it too. */
  tested(test: Failure, cause: string | undefined, nowMs: number, otherApiWorks = false): void {
    const { provider, model, path } = test;
    const earlier = this.#state.outages.find((outage) => isOfService(outage, test));
    const partial = otherApiWorks && { partial: true, untilMs: nowMs + PARTIAL_OUTAGE_MS };
    const outages = cause === undefined ? [] : [{ ...earlier, provider, model, path, cause, test, ...partial }];
    this.#replace((outage) => outage === earlier, outages, nowMs);
    if (cause === undefined) this.#dropSuspicions(({ last }) => isSameTarget(last, test));
  }

  /** What a probe found of the provider as a whole. */
  probed(provider: string, fault: Finding | undefined, nowMs: number): void {
    const isWhole = (outage: Outage): boolean => outage.provider === provider && outage.model === undefined;
    this.#replace(isWhole, fault ? [{ provider, ...fault }] : [], nowMs);
  }

  /** What a provider's runners say of its models. */
  backendsReported(provider: string, faults: [model: string, fault: Finding][], nowMs: number): void {
    const isBackend = (outage: Outage): boolean =>
      outage.provider === provider && outage.model !== undefined && outage.path === undefined;
    this.#replace(
      isBackend,
      faults.map(([model, fault]) => ({ provider, model, ...fault })),
      nowMs,
    );
  }

  /** A real call was served. */
  served(service: Service, nowMs: number): void {
    const refuted = this.#state.outages.filter((outage) => isRefutedBy(outage, service));
    const partial = refuted
      .filter((outage) => !covers(outage, service))
      .map((outage) => ({ untilMs: nowMs + PARTIAL_OUTAGE_MS, ...outage, partial: true }));
    this.#replace((outage) => refuted.includes(outage), partial, nowMs);
  }

  /** Drops what has run out, and what the catalog no longer has. */
  prune(isListed: (provider: string, model?: string) => boolean, nowMs: number): void {
    const isOver = ({ provider, model, path, untilMs = Number.POSITIVE_INFINITY }: KeptOutage): boolean =>
      untilMs <= nowMs || !isListed(provider, path && model);
    this.#replace(isOver, [], nowMs);
    this.#dropSuspicions(({ last, atMs }) => nowMs - atMs >= SUSPICION_MS || !isListed(last.provider, last.model));
  }

  #dropSuspicions(matches: (suspicion: Suspicion) => boolean): void {
    const { suspicions } = this.#state;
    if (suspicions.some(matches)) this.#state = { ...this.#state, suspicions: suspicions.filter((it) => !matches(it)) };
  }

  #replace(matches: (outage: KeptOutage) => boolean, added: Omit<KeptOutage, 'sinceMs'>[], nowMs: number): void {
    const replaced = this.#state.outages.filter(matches);
    const fresh = added.map((outage) => ({ ...outage, sinceMs: replaced[0]?.sinceMs ?? nowMs }));
    if (JSON.stringify(fresh) === JSON.stringify(replaced)) return;
    // Versions follow the clock, so that they rise even if the stored state is lost.
    const version = Math.max(this.#state.version + 1, nowMs);
    const outages = [...this.#state.outages.filter((outage) => !matches(outage)), ...fresh];
    this.#state = { ...this.#state, version, outages };
    this.#view = { version, outages: outages.map(publicPart) };
  }
}
