import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  FAILURES_TO_TEST,
  FailureStreak,
  TEST_OVERDUE_MS,
  TEST_PROMPT,
  UNTESTED_OUTAGE_MS,
} from '../protocol/failure-streak.ts';
import { isTerminal, RUN_VERSION, type RunEventOf, type RunRequest } from '../protocol/run.ts';
import { type Fault, MAX_CAUSE_CHARS, type ProbeRequest } from '../protocol/runner-frames.ts';
import type { Adapter } from './adapters/index.ts';
import { Reachability } from './reachability.ts';
import type { Slots } from './slots.ts';

/** A test may have to load the model, and Ollama gives that up when its caller leaves. */
const TEST_TIMEOUT_MS = 5 * 60_000;
/** A model that cannot be loaded may evict others each time, so tests of it grow rare: a tenth of its time down apart. */
const MOST_RETEST_GAP_MS = 120_000;
/** How long a probe's answer waits for a test run, so that a backend which is back is seen to be. */
const RETEST_WAIT_MS = 500;

type Kind = RunRequest['task']['kind'];
type RunEnd = RunEventOf<'finish' | 'error'>;

const TEST_TASKS: Record<Kind, RunRequest['task']> = {
  generate: { kind: 'generate', messages: [{ role: 'user', text: TEST_PROMPT }], sampling: { max_tokens: 1 } },
  embed: { kind: 'embed', input: [TEST_PROMPT] },
};

/** The errors that may be the backend's fault, and not the request's. */
const isSuspicious = (end: RunEnd): end is RunEventOf<'error'> =>
  end.type === 'error' && (end.code === 'run_failed' || end.code === 'overloaded');

/**
 * Whether one backend can serve. As at the gateway, failed runs only raise suspicion: a ping or a test run of the
 * runner's own decides. A program gets neither, since it may cost money or have effects. What is down is looked at
 * again when the gateway probes, which it does for as long as anything is.
 */
export class BackendHealth {
  readonly #adapter: Adapter;
  readonly #slots: Slots;
  readonly #onChange: () => void;
  readonly #signal: AbortSignal;
  readonly #reachability: Reachability;
  /** `kind` is the test that has to pass for it to end. */
  #failing: { cause: string; kind?: Kind; sinceMs: number; recheckMs: number } | undefined;
  #streak = new FailureStreak();
  #testing: AbortController | undefined;

  constructor(adapter: Adapter, slots: Slots, onChange: () => void, signal: AbortSignal) {
    this.#adapter = adapter;
    this.#slots = slots;
    this.#onChange = onChange;
    this.#signal = signal;
    this.#reachability = new Reachability(adapter.ping);
  }

  get fault(): Fault | undefined {
    const fault: Fault | undefined = this.#reachability.fault ?? this.#failing;
    return fault && { cause: fault.cause.slice(0, MAX_CAUSE_CHARS), frozen: fault.frozen };
  }

  async ping(timeoutMs?: number): Promise<void> {
    if (await this.#reachability.check(timeoutMs)) this.#onChange();
  }

  async probe({ timeout_ms, retest }: ProbeRequest): Promise<void> {
    await this.ping(timeout_ms);
    if (!this.#failing || Date.now() < this.#failing.recheckMs) return;
    const { kind } = this.#failing;
    if (!kind) this.#setFailing(undefined);
    else if (retest) await Promise.race([this.test(kind), sleep(RETEST_WAIT_MS)]);
  }

  runEnded({ task }: RunRequest, keyId: number, end: RunEnd): void {
    if (end.type === 'finish') this.#passed();
    if (!isSuspicious(end)) return;
    this.#streak.add(keyId, hash('sha256', JSON.stringify(task)));
    if (end.disconnected) void this.ping();
    if (this.#adapter.sideEffects) {
      // The program's own words may quote a prompt.
      if (this.#streak.isConclusive) this.#setFailing('Several different runs failed in a row.');
    } else if (this.#streak.count >= FAILURES_TO_TEST && !this.#failing) void this.test(task.kind);
  }

  /** `silenceConvicts` is for when real runs have gone silent too. */
  async test(kind: Kind, silenceConvicts = false): Promise<void> {
    if (this.#testing || this.#adapter.sideEffects || this.#reachability.fault) return;
    this.#testing = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#testing.signal]);
    let end: RunEnd | undefined;
    if (await this.#slots.take(signal)) {
      end = await this.#runTest(kind, silenceConvicts, signal);
      // Embeddings that fail on a model that generates are no reason to take its chat away.
      if (kind === 'embed' && end && isSuspicious(end)) {
        const other = await this.#runTest('generate', false, signal);
        if (other?.type === 'finish') end = other;
      }
      this.#slots.give();
    }
    this.#testing = undefined;
    if (!end) return;
    if (isSuspicious(end)) this.#setFailing(`A test run failed. ${end.message}`, kind);
    else this.#passed();
  }

  cancelTest(): void {
    this.#testing?.abort();
  }

  async #runTest(kind: Kind, silenceConvicts: boolean, cancelled: AbortSignal): Promise<RunEnd | undefined> {
    const signal = AbortSignal.any([cancelled, AbortSignal.timeout(TEST_TIMEOUT_MS)]);
    const request: RunRequest = {
      version: RUN_VERSION,
      run_id: 'test',
      model: '',
      context: {},
      task: TEST_TASKS[kind],
    };
    const cause = `A test run got no reply in ${TEST_OVERDUE_MS / 1000} s. The backend is stuck or overloaded.`;
    const overdue = silenceConvicts ? setTimeout(() => this.#setFailing(cause, kind), TEST_OVERDUE_MS) : undefined;
    let end: RunEnd | undefined;
    for await (const event of this.#adapter.run(request, signal)) if (isTerminal(event)) end = event;
    clearTimeout(overdue);
    return signal.aborted ? undefined : end;
  }

  #passed(): void {
    if (this.#streak.count > 0) this.#streak = new FailureStreak();
    this.#setFailing(undefined);
  }

  #setFailing(cause: string | undefined, kind?: Kind): void {
    const [before, now] = [this.#failing, Date.now()];
    const sinceMs = before?.sinceMs ?? now;
    const gapMs = kind ? Math.min(MOST_RETEST_GAP_MS, (now - sinceMs) / 10) : UNTESTED_OUTAGE_MS;
    this.#failing = cause === undefined ? undefined : { cause, kind, sinceMs, recheckMs: now + gapMs };
    if (cause !== before?.cause) this.#onChange();
  }
}
