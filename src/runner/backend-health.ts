import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { FAILURES_TO_TEST, FailureStreak, UNTESTED_OUTAGE_MS } from '../protocol/failure-streak.ts';
import { RUN_VERSION, type RunEventOf, type RunRequest } from '../protocol/run.ts';
import { type Fault, MAX_CAUSE_CHARS } from '../protocol/runner-frames.ts';
import type { Adapter } from './adapters/index.ts';
import type { Slots } from './slots.ts';

const PING_TIMEOUT_MS = 3000;
/** A test may have to load the model. */
const TEST_TIMEOUT_MS = 60_000;
const FIRST_RECHECK_MS = 1000;
const LAST_RECHECK_MS = 5000;
const PROMPT = 'IOP health check';

type Kind = RunRequest['task']['kind'];
type RunEnd = RunEventOf<'finish' | 'error'>;

const TEST_TASKS: Record<Kind, RunRequest['task']> = {
  generate: { kind: 'generate', messages: [{ role: 'user', text: PROMPT }], sampling: { max_tokens: 1 } },
  embed: { kind: 'embed', input: [PROMPT] },
};

/** The errors that may be the backend's fault, and not the request's. */
const isSuspicious = (end: RunEnd): end is RunEventOf<'error'> =>
  end.type === 'error' && (end.code === 'run_failed' || end.code === 'overloaded');

/**
 * Whether one backend can serve. As at the gateway, failed runs only raise suspicion: a ping or a test run of the
 * runner's own decides. A program gets neither, since it may cost money or have effects.
 */
export class BackendHealth {
  readonly #adapter: Adapter;
  readonly #slots: Slots;
  readonly #onChange: () => void;
  readonly #signal: AbortSignal;
  #unreachable: Fault | undefined;
  /** `kind` is the test that has to pass for it to end. */
  #failing: { cause: string; kind?: Kind; untilMs?: number } | undefined;
  #streak = new FailureStreak();
  #testing = false;
  #rechecking = false;
  #pings = 0;
  #newestPing = 0;

  constructor(adapter: Adapter, slots: Slots, onChange: () => void, signal: AbortSignal) {
    this.#adapter = adapter;
    this.#slots = slots;
    this.#onChange = onChange;
    this.#signal = signal;
  }

  get fault(): Fault | undefined {
    const fault = this.#unreachable ?? this.#failing;
    return fault && { cause: fault.cause.slice(0, MAX_CAUSE_CHARS), frozen: this.#unreachable?.frozen };
  }

  async ping(timeoutMs = PING_TIMEOUT_MS): Promise<void> {
    const number = ++this.#pings;
    const fault = await this.#adapter.ping?.(timeoutMs);
    // Pings overlap, and one that hung must not overwrite what a later one found.
    if (number < this.#newestPing) return;
    this.#newestPing = number;
    this.#change(() => {
      this.#unreachable = fault;
    });
  }

  runEnded({ task }: RunRequest, end: RunEnd): void {
    if (end.type === 'finish') {
      this.#streak = new FailureStreak();
      this.#change(() => {
        this.#failing = undefined;
      });
    }
    if (!isSuspicious(end)) return;
    this.#streak.add(hash('sha256', JSON.stringify(task)));
    if (end.disconnected) void this.ping();
    if (!this.#adapter.sideEffects) {
      if (this.#streak.count >= FAILURES_TO_TEST) void this.#test(task.kind);
    } else if (this.#streak.isConclusive) {
      // The program's own words may quote a prompt.
      this.#change(() => {
        this.#failing = { cause: 'Several different runs failed in a row.', untilMs: Date.now() + UNTESTED_OUTAGE_MS };
      });
    }
  }

  async #test(kind: Kind): Promise<void> {
    if (this.#testing || this.#unreachable) return;
    this.#testing = true;
    const signal = AbortSignal.any([this.#signal, AbortSignal.timeout(TEST_TIMEOUT_MS)]);
    const request: RunRequest = {
      version: RUN_VERSION,
      run_id: 'test',
      model: '',
      context: {},
      task: TEST_TASKS[kind],
    };
    let end: RunEnd | undefined;
    if (await this.#slots.take(signal)) {
      for await (const event of this.#adapter.run(request, signal)) {
        if (event.type === 'finish' || event.type === 'error') end = event;
      }
      this.#slots.give();
    }
    this.#testing = false;
    if (!end || signal.aborted) return;
    const failing = isSuspicious(end) ? { cause: `A test run failed. ${end.message}`, kind } : undefined;
    if (!failing) this.#streak = new FailureStreak();
    this.#change(() => {
      this.#failing = failing;
    });
  }

  #change(apply: () => void): void {
    const before = JSON.stringify(this.fault);
    apply();
    if (JSON.stringify(this.fault) === before) return;
    this.#onChange();
    void this.#recheckWhileDown();
  }

  async #recheckWhileDown(): Promise<void> {
    if (this.#rechecking) return;
    this.#rechecking = true;
    for (let pauseMs = FIRST_RECHECK_MS; this.fault; pauseMs = Math.min(pauseMs * 1.25, LAST_RECHECK_MS)) {
      if (!(await sleep(pauseMs, true, { signal: this.#signal }).catch(() => false))) break;
      await this.ping();
      const { kind, untilMs = Number.POSITIVE_INFINITY } = this.#failing ?? {};
      if (kind) await this.#test(kind);
      else if (Date.now() >= untilMs) {
        this.#change(() => {
          this.#failing = undefined;
        });
      }
    }
    this.#rechecking = false;
  }
}
