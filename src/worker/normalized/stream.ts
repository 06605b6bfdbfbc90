import { asGatewayError, GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import type { StreamEncoder } from './encode/encoder.ts';
import type { RunReader } from './run-reader.ts';

const TICK_MS = 2000;
/** Headers wait this long for the first output too, so that an early failure keeps its status. */
const KEEP_ALIVE_MS = 2 * TICK_MS;

const STREAM_HEADERS = { 'content-type': 'text/event-stream; charset=utf-8', 'cache-control': 'no-cache' };

const utf8 = new TextEncoder();

/** Sends a run's events as they come, no faster than the caller takes them. */
export class ReplyStream {
  readonly #exchange: Exchange;
  readonly #run: RunReader;
  readonly #encoder: StreamEncoder;
  readonly #stallLimitMs: number;
  readonly #response = Promise.withResolvers<Response>();
  #writer: WritableStreamDefaultWriter | undefined;
  #unsent: string;
  #writes = 0;
  #quietMs = 0;
  #stopWaiting: (() => void) | undefined;

  constructor(exchange: Exchange, run: RunReader, encoder: StreamEncoder, stallLimitSeconds: number) {
    this.#exchange = exchange;
    this.#run = run;
    this.#encoder = encoder;
    this.#stallLimitMs = stallLimitSeconds * 1000;
    this.#unsent = encoder.begin();
  }

  /** Resolves when the headers go out, or rejects with a failure that came before any output. */
  respond(): Promise<Response> {
    const timer = setInterval(() => this.#tick(), TICK_MS);
    this.#exchange.defer(() => clearInterval(timer));
    this.#exchange.signal.addEventListener('abort', () => this.#stopWaiting?.());
    this.#exchange.ctx.waitUntil(this.#pump());
    return this.#response.promise;
  }

  async #pump(): Promise<void> {
    const run = this.#run;
    let error: GatewayError | undefined;
    try {
      for (;;) {
        await run.read((step) => {
          this.#unsent += this.#encoder.step(step);
        });
        if (run.ending) break;
        if (run.reply.parts.length) await this.#flushAndWait();
      }
      this.#unsent += this.#encoder.end(run.reply, run.ending);
    } catch (thrown) {
      if (!this.#writer && !run.reply.parts.length) return this.#response.reject(await run.refuse(thrown));
      error = asGatewayError(thrown);
      this.#unsent += this.#encoder.fail(run.reply, error);
    }
    // SDKs return at the last event, so the record is settled before that is sent.
    const writer = this.#open();
    const last = this.#take();
    await run.settle(error);
    writer.write(last).catch(() => {});
    writer.close().catch(() => {});
  }

  #open(): WritableStreamDefaultWriter {
    if (this.#writer) return this.#writer;
    const { readable, writable } = new IdentityTransformStream();
    this.#writer = writable.getWriter();
    this.#run.replying(200);
    this.#response.resolve(new Response(readable, { headers: { ...STREAM_HEADERS, ...this.#exchange.replyHeaders } }));
    return this.#writer;
  }

  #take(): Uint8Array {
    const bytes = utf8.encode(this.#unsent);
    this.#unsent = '';
    this.#exchange.capture?.reply(bytes);
    return bytes;
  }

  async #flush(): Promise<void> {
    const writer = this.#open();
    if (!this.#unsent) return;
    this.#quietMs = 0;
    this.#writes++;
    try {
      await writer.write(this.#take());
    } catch {
      this.#exchange.abort(new GatewayError('cancelled', 'The caller left.'));
    }
    this.#writes--;
  }

  /** A write to a caller who has gone may never end, so an abort ends the wait too. */
  #flushAndWait(): Promise<void> {
    return new Promise((resolve) => {
      this.#stopWaiting = resolve;
      void this.#flush().then(resolve);
    });
  }

  #tick(): void {
    this.#quietMs += TICK_MS;
    if (this.#writes > 0) {
      if (this.#quietMs <= this.#stallLimitMs + TICK_MS) return;
      this.#exchange.abort(new GatewayError('cancelled', 'The caller stopped reading (idle_timeout_s).'));
    } else if (this.#quietMs >= KEEP_ALIVE_MS) {
      this.#unsent += this.#encoder.keepAlive(this.#run.reply);
      void this.#flush();
    }
  }
}
