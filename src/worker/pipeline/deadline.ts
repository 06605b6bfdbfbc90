import { callerLeft, type GatewayError } from '../errors.ts';
import { LEASE_RENEWAL_MS } from '../ledger/client.ts';

/** After this long without progress, a wait's `onSilence` is called, and then again at each interval. */
const SILENCE_MS = 2000;
const SILENCE_INTERVAL_MS = 500;
/** Listening for the caller's leaving costs a quarter of a bare proxy's request, so a call that is quick does without. */
const LISTEN_AFTER_MS = 250;
const NEVER = Number.POSITIVE_INFINITY;

/** One stretch of a request's waiting: for its upload, for a slot, or for one attempt and its reply. */
export class Wait {
  /** Why it was cancelled. */
  reason: GatewayError | undefined;
  onSilence: (() => void) | undefined;

  readonly #rearm: () => void;
  #controller: AbortController | undefined;
  #interrupt: ((reason: GatewayError) => void) | undefined;
  #timeoutError: (() => GatewayError) | undefined;
  #timeoutMs = NEVER;
  #silentMs = NEVER;

  constructor(rearm: () => void) {
    this.#rearm = rearm;
  }

  /** Made on first use, as many calls need none. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.reason) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  /** From now on, cancelling leaves alone what was given the signal. */
  detachSignal(): void {
    this.#controller = undefined;
  }

  /** When it next needs `tick`. */
  get dueMs(): number {
    if (this.reason) return NEVER;
    return this.onSilence ? Math.min(this.#timeoutMs, this.#silentMs) : this.#timeoutMs;
  }

  /** Marks progress, and cancels the wait `seconds` from now unless there is more by then. Cheap to repeat. */
  limit(seconds: number, error: () => GatewayError): void {
    const now = Date.now();
    this.#timeoutMs = now + seconds * 1000;
    this.#silentMs = now + SILENCE_MS;
    this.#timeoutError = error;
    this.#rearm();
  }

  /** Takes the limit off. */
  lift(): void {
    this.#timeoutMs = NEVER;
    this.#silentMs = NEVER;
  }

  /** Only the first reason counts. */
  cancel(reason: GatewayError): void {
    if (this.reason) return;
    this.reason = reason;
    this.#controller?.abort(reason);
    this.#interrupt?.(reason);
  }

  /** For the one piece of work under way that takes no signal: rejects as soon as the wait is cancelled. */
  race<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#interrupt = reject;
      work.then(resolve, reject);
      if (this.reason) reject(this.reason);
    });
  }

  tick(nowMs: number): void {
    if (nowMs < this.dueMs) return;
    if (nowMs >= this.#timeoutMs && this.#timeoutError) this.cancel(this.#timeoutError());
    else {
      this.#silentMs = nowMs + SILENCE_INTERVAL_MS;
      this.onSilence?.();
    }
  }
}

/** A request's one timer. It serves the current wait and the renewal of leases, and is reset only if it would be late. */
export class Deadline {
  /** Why the whole request was aborted: the caller left, or the ledger refused it. */
  abortedBy: GatewayError | undefined;

  readonly #renew: () => void;
  readonly #callerSignal: () => AbortSignal;
  #listenAtMs: number;
  #renewAtMs: number;
  #wait: Wait | undefined;
  #timer: ReturnType<typeof setTimeout> | null = null;
  #wakeMs = NEVER;
  #isStopped = false;
  /** Until the first wake. */
  #soon: (() => void)[] | undefined = [];

  constructor(callerSignal: () => AbortSignal, renew: () => void) {
    const now = Date.now();
    this.#callerSignal = callerSignal;
    this.#renew = renew;
    this.#listenAtMs = now + LISTEN_AFTER_MS;
    this.#renewAtMs = now + LEASE_RENEWAL_MS;
    this.#arm();
  }

  /** From now on the request is aborted as soon as its caller leaves. */
  listenForCaller(): void {
    if (this.#listenAtMs === NEVER) return;
    this.#listenAtMs = NEVER;
    const signal = this.#callerSignal();
    if (signal.aborted) this.abort(callerLeft());
    else signal.addEventListener('abort', () => this.abort(callerLeft()));
  }

  /** Leaves the last wait as it is, with no clock, and starts the next. */
  begin(): Wait {
    const wait = new Wait(this.#arm);
    this.resume(wait);
    return wait;
  }

  resume(wait: Wait): void {
    this.#wait = wait;
    if (this.abortedBy) wait.cancel(this.abortedBy);
  }

  abort(reason: GatewayError): void {
    if (this.#isStopped || this.abortedBy) return;
    this.abortedBy = reason;
    this.#wait?.cancel(reason);
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    this.#callSoon();
  }

  /** Calls back at the timer's first wake or its stop, or at once if that has passed. */
  soon(callback: () => void): void {
    if (this.#soon) this.#soon.push(callback);
    else callback();
  }

  #callSoon(): void {
    const callbacks = this.#soon;
    this.#soon = undefined;
    for (const callback of callbacks ?? []) callback();
  }

  readonly #arm = (): void => {
    const wakeMs = Math.min(this.#wait?.dueMs ?? NEVER, this.#listenAtMs, this.#renewAtMs);
    if (wakeMs >= this.#wakeMs || this.#isStopped) return;
    if (this.#timer) clearTimeout(this.#timer);
    this.#wakeMs = wakeMs;
    this.#timer = setTimeout(() => this.#wake(), Math.ceil(wakeMs - Date.now()));
  };

  #wake(): void {
    const now = Date.now();
    this.#wakeMs = NEVER;
    this.#callSoon();
    if (now >= this.#listenAtMs) this.listenForCaller();
    this.#wait?.tick(now);
    if (now >= this.#renewAtMs) {
      this.#renewAtMs = now + LEASE_RENEWAL_MS;
      this.#renew();
    }
    this.#arm();
  }
}
