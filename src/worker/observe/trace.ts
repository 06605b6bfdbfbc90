import { MIB } from '../bytes.ts';
import { traceKey } from '../ledger/notices.ts';
import { type Hmac, hmacSha256 } from '../node-builtins.ts';
import { PREVIEW_SOURCE_LENGTH } from './redact.ts';

const MAX_CHECKED_LENGTH = MIB;
const HASH_LENGTH = 32;

/** What is kept of a text that must not be: enough to tell two apart, and to see why one did not parse. */
export class TextTrace {
  length = 0;
  #text = '';
  #overflow: Hmac | undefined;

  add(piece: string): void {
    this.length += piece.length;
    if (this.#overflow) {
      this.#overflow.update(piece);
      return;
    }
    this.#text += piece;
    if (this.length <= MAX_CHECKED_LENGTH) return;
    this.#overflow = this.#hmac();
    this.#text = this.#text.slice(0, PREVIEW_SOURCE_LENGTH);
  }

  /** Keyed, so that a short text cannot be found by guessing. */
  #hmac(): Hmac {
    return hmacSha256(traceKey()).update(this.#text);
  }

  /** All of the text, so that a preview can show how it ends; of one too long to check, only its start. */
  get head(): string {
    return this.#text;
  }

  /** Call once, after the last piece. */
  hash(): string {
    return (this.#overflow ?? this.#hmac()).digest('hex').slice(0, HASH_LENGTH);
  }

  /** Null when the text was too long to keep for checking. */
  isJson(): boolean | null {
    if (this.#overflow) return null;
    try {
      JSON.parse(this.#text);
      return true;
    } catch {
      return false;
    }
  }
}
