// The runtime pipes an event stream to the caller, with no JavaScript for each chunk, and a tap reads a second branch
// of it a few times a second. A read takes what the caller's branch has pulled since the last one; but if that is
// nothing, it pulls from the provider itself, and what it pulls stays in memory until the caller takes it.
import { forgetStack } from '../../bytes.ts';
import type { Wait } from '../../pipeline/deadline.ts';
import type { ReplyEnd } from '../backend.ts';
import { CUT, type ReplyObserver } from './reply-observer.ts';

export const TAP_INTERVAL_MS = 500;
/** For a stream that is fast, or whose caller may come back to a large backlog. */
const SHORT_INTERVAL_MS = 50;
/** The way to a caller buffers more than this, so up to here the tap cannot be ahead, and reads the cheap way. */
const UNPACED_BYTES = 64 * 1024;
const FIRST_BUFFER_BYTES = 16 * 1024;
const MAX_BUFFER_BYTES = 256 * 1024;
/** A read that took longer than this had to wait for the provider. */
const PROMPT_READ_MS = 20;

class Tap {
  /** Nothing more will be piped, because the stream has ended or broken. */
  #isOver = false;
  #callerIsBehind = false;
  #buffer = new ArrayBuffer(FIRST_BUFFER_BYTES);
  #wake: (() => void) | undefined;
  #timer: ReturnType<typeof setTimeout> | null = null;
  readonly #observer: ReplyObserver;

  constructor(observer: ReplyObserver) {
    this.#observer = observer;
  }

  readonly hurry = (): void => {
    this.#isOver = true;
    clearTimeout(this.#timer);
    this.#wake?.();
  };

  /** Resolves at the stream's end, and rejects if it breaks. */
  async follow(branch: ReadableStream): Promise<void> {
    const reader = branch.getReader({ mode: 'byob' });
    let length = -1;
    for (let total = 0; length !== 0 && total < UNPACED_BYTES; total += length) {
      if (length > 0) await this.#pauseAfter(length);
      length = await this.#read(reader);
      if (length > 0) this.#observer.waitFor('provider');
    }
    if (length > 0) {
      reader.releaseLock();
      await this.#followPaced(branch);
    }
    if (!this.#isOver) this.#waitForCaller();
  }

  /**
   * Never gets ahead of the caller by more than a byte a read. A one-byte read of a third branch makes sure that the
   * tap's own has something to give, and so will not pull. If that byte is all it has, the caller has pulled nothing.
   */
  async #followPaced(branch: ReadableStream): Promise<void> {
    const [pacer, reader] = branch.tee().map((each) => each.getReader({ mode: 'byob' })) as [
      ReadableStreamBYOBReader,
      ReadableStreamBYOBReader,
    ];
    let pacerBuffer = new ArrayBuffer(MAX_BUFFER_BYTES / 16);
    const pace = async (bytes: number): Promise<void> => {
      for (let left = bytes; left > 0; ) {
        const { value } = await pacer.read(new Uint8Array(pacerBuffer, 0, Math.min(left, pacerBuffer.byteLength)));
        if (!value?.length) return;
        pacerBuffer = value.buffer as ArrayBuffer;
        left -= value.length;
      }
    };
    for (;;) {
      const askedMs = Date.now();
      // Once nothing is being piped, whatever is left is read at full speed.
      const isPaced = !this.#isOver;
      if (isPaced) await pace(1);
      const length = await this.#read(reader);
      if (length === 0) return;
      if (length === 1 && Date.now() - askedMs < PROMPT_READ_MS) this.#waitForCaller();
      else {
        this.#callerIsBehind = false;
        this.#observer.waitFor('provider');
      }
      await pace(isPaced ? length - 1 : length);
      await this.#pauseAfter(length);
    }
  }

  #waitForCaller(): void {
    if (!this.#callerIsBehind) this.#observer.waitFor('caller');
    this.#callerIsBehind = true;
  }

  /** A read that asks for a minimum would hold back the caller's branch too. */
  async #read(reader: ReadableStreamBYOBReader): Promise<number> {
    const { value } = await reader.read(new Uint8Array(this.#buffer));
    if (!value?.length) return 0;
    this.#observer.see(value);
    this.#buffer = value.buffer as ArrayBuffer;
    return value.length;
  }

  #pauseAfter(length: number): Promise<void> | undefined {
    const { byteLength } = this.#buffer;
    if (length === byteLength && length < MAX_BUFFER_BYTES) this.#buffer = new ArrayBuffer(length * 2);
    if (length === byteLength || this.#isOver) return undefined;
    const isHurried = this.#callerIsBehind || byteLength === MAX_BUFFER_BYTES;
    return new Promise((resolve) => {
      this.#wake = resolve;
      this.#timer = setTimeout(resolve, isHurried ? SHORT_INTERVAL_MS : TAP_INTERVAL_MS);
    });
  }
}

export async function pipeEvents(
  wait: Wait,
  body: ReadableStream,
  sink: WritableStream,
  observer: ReplyObserver,
): Promise<ReplyEnd> {
  const [toCaller, toTap] = body.tee();
  const pipe = toCaller.pipeTo(sink, { preventClose: true, preventAbort: true });
  const piped = wait.race(pipe);
  const tap = new Tap(observer);
  piped.then(tap.hurry, tap.hurry);
  let providerBroke = false;
  const tapped = tap.follow(toTap).catch((error: unknown) => {
    forgetStack(error);
    providerBroke = !wait.reason;
  });
  try {
    await piped;
    await tapped;
    return observer.ended(() => sink.close());
  } catch {
    await tapped;
    // The sink is the pipe's until a stalled caller reads on or leaves.
    const cut = (): Promise<void> => sink.abort(CUT);
    return observer.broke(providerBroke ? 'provider' : 'caller', () => pipe.then(cut, cut));
  }
}
