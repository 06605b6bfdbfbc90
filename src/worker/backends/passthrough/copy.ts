import { concatBytes, forgetStack } from '../../bytes.ts';
import type { Wait } from '../../pipeline/deadline.ts';
import { within } from '../../timeout.ts';
import type { ReplyEnd } from '../backend.ts';
import type { Rewriter } from './echo.ts';
import { CUT, type ReplyObserver, type Side } from './reply-observer.ts';

const READ_BYTES = 64 * 1024;
/** A read that fills its buffer gets a larger one, up to this: each read and write costs the same whatever its size. */
const MAX_READ_BYTES = 512 * 1024;
/** Enough for most replies of unknown length, and cheap to allocate. */
const FIRST_READ_BYTES = 4096;

/** Time enough for a reply that is complete to arrive. One that is still being made is stopped after it. */
const READ_ON_MS = 500;

type Read = Promise<ReadableStreamReadResult<Uint8Array>>;

/** A provider's body, read by JavaScript. */
export class BodyCopy {
  readonly #wait: Wait;
  readonly #reader: ReadableStreamBYOBReader;
  readonly #length: number;
  readonly #readAhead: Uint8Array[] = [];
  /** Undefined while the last read's bytes are being passed on. */
  #next: Read | undefined;
  #isCancelled = false;

  /** `length` is 0 when it is not known. */
  constructor(wait: Wait, body: ReadableStream, length: number) {
    this.#wait = wait;
    this.#length = length;
    this.#reader = body.getReader({ mode: 'byob' });
    this.#next = this.#read(new Uint8Array(Math.min(length || FIRST_READ_BYTES, READ_BYTES)));
  }

  /**
   * Most replies are short, and need no stream. This gives the whole body if it comes in one piece of the announced
   * length, or is over before `verdict`, until which nothing could leave anyway.
   */
  async whole(verdict: Promise<void> | undefined): Promise<Uint8Array | undefined> {
    if (this.#length > READ_BYTES) return undefined;
    try {
      for (let size = 0; size < READ_BYTES; ) {
        const isAnnounced = this.#length > 0 && size === 0;
        const next = this.#next as Read;
        const read = await (isAnnounced ? this.#wait.race(next) : Promise.race([next, verdict]));
        if (!read) break;
        if (read.value?.length) this.#readAhead.push(read.value);
        size += read.value?.length ?? 0;
        if (read.done || size === this.#length) return concatBytes(this.#readAhead);
        this.#next = this.#read(new Uint8Array(Math.max(size, FIRST_READ_BYTES)));
      }
    } catch {
      // Whatever failed fails again where it is awaited next.
    }
    return undefined;
  }

  #read(buffer: Uint8Array): Read {
    const read = this.#reader.read(buffer);
    // Whoever awaits it may have stopped waiting by the time it fails.
    read.catch(forgetStack);
    return read;
  }

  cancel(): void {
    this.#isCancelled = true;
    this.#reader.cancel().catch(() => {});
  }

  /** Each chunk is written before the next is read, so a slow caller slows the provider and nothing piles up. */
  async copyTo(sink: WritableStream, observer: ReplyObserver, rewriter: Rewriter | undefined): Promise<ReplyEnd> {
    const wait = this.#wait;
    const writer = sink.getWriter();
    let side: Side = 'provider';
    const waitFor = (next: Side): void => {
      side = next;
      observer.waitFor(next);
    };
    const write = async (parts: Uint8Array[]): Promise<void> => {
      waitFor('caller');
      if (parts.length) await wait.race(writer.write(concatBytes(parts)));
      waitFor('provider');
    };
    const pass = (bytes: Uint8Array): Promise<void> => {
      observer.see(bytes);
      return write(rewriter ? rewriter.push(bytes.slice()) : [bytes]);
    };
    try {
      while (this.#readAhead.length > 0) await pass(this.#readAhead.shift() as Uint8Array);
      for (;;) {
        const { value } = await wait.race(this.#next as Read);
        if (!value?.length) break;
        this.#next = undefined;
        await pass(value);
        const wasFull = value.length === value.buffer.byteLength && value.length < MAX_READ_BYTES;
        this.#next = this.#read(
          wasFull ? new Uint8Array(Math.min(value.length * 4, MAX_READ_BYTES)) : new Uint8Array(value.buffer),
        );
      }
      await write(rewriter?.end() ?? []);
      return observer.ended(() => writer.close());
    } catch {
      const end = observer.broke(side, () => writer.abort(CUT));
      if (observer.wantsRest && end.error?.code === 'cancelled') await within(READ_ON_MS, this.#readRest(observer));
      this.cancel();
      return end;
    }
  }

  /** For a document whose caller has gone. Its tokens have been made, and their count comes last. */
  async #readRest(observer: ReplyObserver): Promise<void> {
    try {
      for (const bytes of this.#readAhead.splice(0)) observer.see(bytes);
      for (let read = this.#next ?? this.#read(new Uint8Array(READ_BYTES)); ; ) {
        const { value } = await read;
        if (this.#isCancelled) return;
        if (!value?.length) return observer.sawEnd();
        observer.see(value);
        read = this.#read(
          new Uint8Array(value.buffer.byteLength < READ_BYTES ? new ArrayBuffer(READ_BYTES) : value.buffer),
        );
      }
    } catch {
      // The record then says that the count is unknown.
    }
  }
}
