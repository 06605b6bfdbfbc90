import { concatBytes, decodeText } from '../bytes.ts';
import type { Capture } from '../ledger/types.ts';

const MAX_SIDE_BYTES = 256 * 1024;

/** The start of a request's body and of its reply. No header is ever kept. */
export class RawCapture {
  readonly #request: string;
  readonly #reply: Uint8Array[] = [];
  #replyBytes = 0;
  #truncated: boolean;

  constructor(body: Uint8Array) {
    this.#request = decodeText(body.subarray(0, MAX_SIDE_BYTES));
    this.#truncated = body.length > MAX_SIDE_BYTES;
  }

  reply(bytes: Uint8Array): void {
    const room = MAX_SIDE_BYTES - this.#replyBytes;
    if (bytes.length > room) this.#truncated = true;
    if (room <= 0) return;
    this.#reply.push(bytes.slice(0, room));
    this.#replyBytes += Math.min(bytes.length, room);
  }

  finish(): Capture {
    return { request: this.#request, response: decodeText(concatBytes(this.#reply)), truncated: this.#truncated };
  }
}
