import { Readable } from 'node:stream';
import type { ReplyHead } from '../protocol/runner-frames.ts';
import { Inflow, Outflow, type Send } from '../protocol/runner-socket.ts';

/** The runner's end of one run or one tunnelled request. */
export class Stream {
  readonly reply: Outflow;

  readonly #id: number;
  readonly #send: Send;
  readonly #inflow: Inflow;
  readonly #abort = new AbortController();
  readonly #arrived = new Readable({ objectMode: true, read() {} });
  #dueBytes: number;

  constructor(id: number, bodyBytes: number, send: Send) {
    this.#id = id;
    this.#send = send;
    this.#inflow = new Inflow(id, send);
    this.reply = new Outflow(id, send);
    this.#dueBytes = bodyBytes;
    if (bodyBytes === 0) this.#arrived.push(null);
  }

  /** Aborts when the caller leaves or the connection is lost. */
  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  /** The request's body, which throws if it is cut. The gateway sends it only as fast as it is read. */
  async *body(): AsyncIterable<Uint8Array> {
    for await (const bytes of this.#arrived) {
      yield bytes;
      this.#inflow.used(bytes.length);
    }
  }

  receive(bytes: Uint8Array): void {
    this.#dueBytes -= bytes.length;
    if (this.#dueBytes < 0 || !this.#inflow.arrived(bytes.length)) {
      this.cancel();
      return;
    }
    this.#arrived.push(bytes);
    if (this.#dueBytes === 0) this.#arrived.push(null);
  }

  sendHead(status: number, headers: ReplyHead['headers']): void {
    this.#send(JSON.stringify({ type: 'head', stream: this.#id, status, headers } satisfies ReplyHead));
  }

  cancel(): void {
    this.reply.close();
    this.#arrived.destroy();
    this.#abort.abort();
  }
}
