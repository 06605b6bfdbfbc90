import type { Price } from '../protocol/catalog.ts';
import type { LedgerRecord, Outcome } from '../protocol/record.ts';
import type { Endpoint } from './endpoints.ts';
import type { Env, Scope } from './env.ts';
import { callerLeft, type GatewayError } from './errors.ts';
import { isCapturing, LEASE_RENEWAL_MS, openRecord, renewRecord, settleRecord } from './ledger/client.ts';
import { requestTimeMs } from './ledger/request-id.ts';
import type { Admission, Caller } from './ledger/types.ts';
import type { Draft } from './ledger/writer.ts';
import { newRecord } from './observe/blank-record.ts';
import { RawCapture } from './observe/capture.ts';
import { ReplyNotes } from './observe/notes.ts';
import { costOf } from './observe/usage.ts';

/** One authenticated request, from its arrival to its ledger record. Each phase fills in what it learns. */
export class Exchange implements Scope, Draft {
  readonly env: Env;
  readonly ctx: Scope['ctx'];
  readonly request: Request;
  readonly endpoint: Endpoint;
  readonly caller: Caller;
  readonly record: LedgerRecord;
  readonly notes: ReplyNotes;
  /** What IOP adds to the reply's headers. */
  readonly replyHeaders: Record<string, string>;
  /** Set only while an operator captures this key or model. */
  capture: RawCapture | undefined;
  price: Price | undefined;
  /** Why the exchange was aborted: the caller left, a deadline passed or the ledger refused. */
  abortedBy: GatewayError | undefined;
  /** Nothing is left to wait for but the ledger's verdict. */
  hasWholeReply = false;
  /** The provider is asked to work on whether or not the caller stays. */
  isBackground = false;

  readonly #startedMs: number;
  #controller: AbortController | undefined;
  #isGuarded = false;
  #interrupt: ((reason: unknown) => void) | undefined;
  #unwritten: (() => void)[] = [];
  #cleanups: (() => void)[] = [];
  #verdict: Promise<void> | undefined;
  #settled: Promise<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | null = null;
  #wakeMs = Number.POSITIVE_INFINITY;
  #deadlineMs = Number.POSITIVE_INFINITY;
  #deadlineError: (() => GatewayError) | undefined;
  #renewMs: number;

  constructor(scope: Scope, request: Request, endpoint: Endpoint, caller: Caller, id: string) {
    this.env = scope.env;
    this.ctx = scope.ctx;
    this.request = request;
    this.endpoint = endpoint;
    this.caller = caller;
    this.#startedMs = requestTimeMs(id);
    this.#renewMs = this.#startedMs + LEASE_RENEWAL_MS;
    this.record = newRecord(id, caller, endpoint);
    this.notes = new ReplyNotes(endpoint);
    this.replyHeaders = { 'x-iop-request-id': id };
  }

  /** Made on first use, as most calls need none. Its reason is `abortedBy`. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.abortedBy) this.#controller.abort(this.abortedBy);
    return this.#controller.signal;
  }

  get elapsedMs(): number {
    return Date.now() - this.#startedMs;
  }

  abort(reason: GatewayError): void {
    if (this.#settled || this.abortedBy) return;
    this.abortedBy = reason;
    this.#controller?.abort(reason);
    this.#interrupt?.(reason);
  }

  /**
   * Starts to listen for the caller's leaving and to keep deadlines. The verdict does this at the latest; a request
   * that is over by then never pays for a listener and a timer.
   */
  guard(): void {
    if (this.#isGuarded) return;
    this.#isGuarded = true;
    const { signal } = this.request;
    if (signal.aborted) this.abort(callerLeft());
    else signal.addEventListener('abort', () => this.abort(callerLeft()));
    this.#arm();
  }

  /** For the one piece of work under way that takes no signal: stops waiting for it when the exchange aborts. */
  unlessAborted<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#interrupt = reject;
      work.then(resolve, reject);
      if (this.abortedBy) reject(this.abortedBy);
    });
  }

  /** Aborts the exchange `seconds` from now, unless another deadline replaces this one first. Cheap to repeat. */
  setDeadline(seconds: number, error: () => GatewayError): void {
    this.#deadlineMs = Date.now() + seconds * 1000;
    this.#deadlineError = error;
    this.#arm();
  }

  clearDeadline(): void {
    this.#deadlineMs = Number.POSITIVE_INFINITY;
  }

  /** One timer serves the deadline and the record's lease, and is reset only when it would wake too late. */
  #arm(): void {
    const wakeMs = Math.min(this.#deadlineMs, this.#renewMs);
    if (!this.#isGuarded || wakeMs >= this.#wakeMs || this.#settled) return;
    clearTimeout(this.#timer);
    this.#wakeMs = wakeMs;
    this.#timer = setTimeout(() => this.#wake(), wakeMs - Date.now());
  }

  #wake(): void {
    const now = Date.now();
    this.#wakeMs = Number.POSITIVE_INFINITY;
    if (now >= this.#deadlineMs && this.#deadlineError) {
      this.clearDeadline();
      this.abort(this.#deadlineError());
    }
    if (now >= this.#renewMs) {
      this.#renewMs = now + LEASE_RENEWAL_MS;
      renewRecord(this, this.caller, this.record);
    }
    this.#arm();
  }

  /** Puts off work on the record until the ledger is about to write it. It may do no I/O. */
  beforeWriting(work: () => void): void {
    this.#unwritten.push(work);
  }

  fillIn(): void {
    for (const work of this.#unwritten.splice(0)) work();
  }

  get runsOn(): boolean {
    return this.isBackground && this.notes.isUnderWay;
  }

  get isSettled(): boolean {
    return this.#settled !== undefined;
  }

  /** Runs when the exchange settles, whatever its outcome. */
  defer(cleanup: () => void): void {
    this.#cleanups.push(cleanup);
  }

  startCaptureIfAsked(body: Uint8Array): void {
    if (isCapturing(this.caller.name, this.record.model)) this.capture = new RawCapture(body);
  }

  /**
   * Opens the record, once, and resolves when the ledger has let the request in. No byte of a reply may leave
   * before that. A null admission checks the key and reserves nothing.
   */
  open(admission: Admission | null): Promise<void> {
    this.#verdict ??= openRecord(this, this.caller, this, admission).then((headers) => {
      if (headers) Object.assign(this.replyHeaders, headers);
      if (!this.hasWholeReply) this.guard();
    });
    return this.#verdict;
  }

  /** Call when the reply begins. */
  replying(status: number): void {
    this.record.status = status;
    this.record.timing.first_byte_ms ??= this.elapsedMs;
  }

  /**
   * The last phase, which every outcome reaches; only the first call counts. It never rejects. For a key with
   * limits, await it before the reply ends, so that the caller's next request finds the slot free.
   * An outcome that takes reading the reply can be given as a function, to be put off with the rest.
   */
  settle(outcome: Outcome | (() => Outcome)): Promise<void> {
    if (this.#settled) return this.#settled;
    if (this.#timer) clearTimeout(this.#timer);
    const { record } = this;
    record.timing.total_ms = this.elapsedMs;
    record.outcome = typeof outcome === 'string' ? outcome : 'ok';
    this.beforeWriting(() => {
      if (typeof outcome !== 'string') record.outcome = outcome();
      this.notes.writeTo(record);
      record.cost_usd = costOf(record.usage, this.price);
    });
    this.#settled = settleRecord(this, this.caller, this, this.capture?.finish());
    for (const cleanup of this.#cleanups.splice(0)) cleanup();
    return this.#settled;
  }
}
