import { encodeText } from '../bytes.ts';
import { asGatewayError, callerLeft, GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import type { StreamEncoder } from './encode/encoder.ts';
import type { RunReader } from './run-reader.ts';

const TICK_MS = 1000;
/** Short, because workerd may notice that a caller has left only when it next writes. */
const KEEP_ALIVE_MS = 2000;
/** How long the headers wait for the first output, so that an early failure keeps its status. */
const HOLD_MS = 3000;

const STREAM_HEADERS = { 'content-type': 'text/event-stream; charset=utf-8', 'cache-control': 'no-cache' };

const stalled = (): GatewayError => new GatewayError('cancelled', 'The caller stopped reading (idle_timeout_s).');

/** Sends a run's events as they come, no faster than the caller takes them. */
export class ReplyStream {
  readonly #exchange: Exchange;
  readonly #run: RunReader;
  readonly #encoder: StreamEncoder;
  readonly #stallLimitSeconds: number;
  readonly #response = Promise.withResolvers<Response>();
  #writer: WritableStreamDefaultWriter | undefined;
  #unsent: string;
  #writesUnderWay = 0;
  #quietMs = 0;

  constructor(exchange: Exchange, run: RunReader, encoder: StreamEncoder, stallLimitSeconds: number) {
    this.#exchange = exchange;
    this.#run = run;
    this.#encoder = encoder;
    this.#stallLimitSeconds = stallLimitSeconds;
    this.#unsent = encoder.begin();
  }

  /** Resolves when the headers go out, or rejects with a failure that came before any output. */
  respond(): Promise<Response> {
    const timer = setInterval(() => this.#tick(), TICK_MS);
    this.#exchange.defer(() => clearInterval(timer));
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
        // A write to a caller who has gone may never end.
        if (run.reply.parts.length) await this.#exchange.unlessAborted(this.#flush());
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
    const bytes = encodeText(this.#unsent);
    this.#unsent = '';
    this.#exchange.capture?.reply(bytes);
    return bytes;
  }

  async #flush(): Promise<void> {
    const writer = this.#open();
    if (!this.#unsent) return;
    this.#quietMs = 0;
    this.#writesUnderWay++;
    this.#exchange.setDeadline(this.#stallLimitSeconds, stalled);
    try {
      await writer.write(this.#take());
    } catch {
      this.#exchange.abort(callerLeft());
    }
    if (--this.#writesUnderWay === 0) this.#exchange.clearDeadline();
  }

  #tick(): void {
    this.#quietMs += TICK_MS;
    if (this.#writesUnderWay > 0 || this.#quietMs < (this.#writer ? KEEP_ALIVE_MS : HOLD_MS)) return;
    this.#unsent += this.#encoder.keepAlive(this.#run.reply);
    void this.#flush();
  }
}
