import type { StreamEncoder } from '../../apis/common/encoder.ts';
import { Reply as FoldedReply, type Step } from '../../apis/common/reply.ts';
import { encodeText } from '../../bytes.ts';
import { asGatewayError, callerLeft, callerStalled, type GatewayError } from '../../errors.ts';
import type { Wait } from '../../pipeline/deadline.ts';
import type { Exchange } from '../../pipeline/exchange.ts';
import type { Reply, ReplyEnd } from '../backend.ts';
import { commitToRunners } from './early-reply.ts';
import type { Run } from './run.ts';

const TICK_MS = 1000;
/** Short, because `wrangler dev` notices that a caller has left only when it next writes. */
const KEEP_ALIVE_MS = 2000;

const STREAM_HEADERS = { 'content-type': 'text/event-stream; charset=utf-8', 'cache-control': 'no-cache' };

/**
 * A request's event stream. It may open before any run has output, to keep the caller's connection alive, and so
 * it outlasts the attempts that fail before theirs.
 */
export class ReplyStream {
  readonly #exchange: Exchange;
  #encoder: StreamEncoder;
  #headers: Record<string, string>;
  #reply = new FoldedReply();
  #writer: WritableStreamDefaultWriter | undefined;
  #hasBegun = false;
  #unsent = '';
  #writesUnderWay = 0;
  #quietMs = 0;

  constructor(exchange: Exchange, encoder: StreamEncoder, headers: Record<string, string>) {
    this.#exchange = exchange;
    this.#encoder = encoder;
    this.#headers = headers;
    const timer = setInterval(() => this.#tick(), TICK_MS);
    exchange.defer(() => clearInterval(timer));
  }

  /** Another target's policy has made another request of it. A stream that has begun keeps its numbering. */
  useUnlessBegun(encoder: StreamEncoder, headers: Record<string, string>): void {
    if (!this.#hasBegun) [this.#encoder, this.#headers] = [encoder, headers];
  }

  /** Encodes a step at once, since its part goes on growing. */
  readonly add = (step: Step): void => {
    this.#begin();
    this.#unsent += this.#encoder.step(step);
  };

  /** The reply of a run whose first output has come. */
  replyOf(run: Run, wait: Wait, idleTimeoutS: number): Reply {
    return {
      status: 200,
      isWhole: false,
      discard: run.channel.cancel,
      relay: () => this.#relay(run, wait, idleTimeoutS),
    };
  }

  /** Ends the stream with an error event, if it has begun. */
  fail(error: GatewayError): ReplyEnd | undefined {
    return this.#writer && this.#end(this.#encoder.fail(this.#reply, error), error);
  }

  /** Sends a run's events as they come, no faster than the caller takes them. */
  async #relay(run: Run, wait: Wait, idleTimeoutS: number): Promise<ReplyEnd> {
    this.#open();
    this.#reply = run.reply;
    try {
      while (!run.finish) {
        wait.limit(idleTimeoutS, callerStalled);
        // A write to a caller who has gone may never end.
        await wait.race(this.#flush());
        await run.read(this.add);
      }
      return this.#end(this.#encoder.end(run.reply, run.finish));
    } catch (thrown) {
      run.channel.cancel();
      return this.fail(asGatewayError(thrown)) as ReplyEnd;
    }
  }

  /** SDKs return at the last event, so that too is held until the record is settled. */
  #end(lastEvents: string, error?: GatewayError): ReplyEnd {
    const writer = this.#open();
    this.#unsent += lastEvents;
    const last = this.#take();
    return { error, close: () => Promise.all([writer.write(last), writer.close()]) };
  }

  #begin(): void {
    if (!this.#hasBegun) this.#unsent = this.#encoder.begin();
    this.#hasBegun = true;
  }

  #open(): WritableStreamDefaultWriter {
    if (this.#writer) return this.#writer;
    const { readable, writable } = new IdentityTransformStream();
    this.#writer = writable.getWriter();
    this.#begin();
    const headers = this.#exchange.beginReply(200, { ...STREAM_HEADERS, ...this.#headers });
    this.#exchange.respond(new Response(readable, { headers }));
    return this.#writer;
  }

  #take(): Uint8Array {
    const bytes = encodeText(this.#unsent);
    this.#unsent = '';
    this.#exchange.capture?.reply(bytes);
    return bytes;
  }

  async #flush(): Promise<void> {
    if (!this.#unsent) return;
    this.#quietMs = 0;
    this.#writesUnderWay++;
    try {
      await this.#open().write(this.#take());
    } catch {
      this.#exchange.deadline.abort(callerLeft());
    }
    this.#writesUnderWay--;
  }

  #tick(): void {
    this.#quietMs += TICK_MS;
    if (this.#writesUnderWay > 0) return;
    if (this.#writer ? this.#quietMs < KEEP_ALIVE_MS : !commitToRunners(this.#exchange, this.#quietMs)) return;
    this.#open();
    this.#unsent += this.#encoder.keepAlive(this.#reply);
    void this.#flush();
  }
}
