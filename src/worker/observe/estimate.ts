import { estimateTokenCount } from 'tokenx';

export const SAMPLE_WINDOW_LENGTH = 256;
const FOLD_LENGTH = 4096;
const WINDOWS_PER_FOLD = 2;
const MAX_WINDOWS = 16;

/** Counts `windows` evenly spaced parts of the text, and scales the result to the whole. */
function estimateFromWindows(text: string, windows: number): number {
  const stride = text.length / windows;
  let tokens = 0;
  for (let index = 0; index < windows; index++) {
    const start = Math.floor(index * stride + (stride - SAMPLE_WINDOW_LENGTH) / 2);
    tokens += estimateTokenCount(text.slice(start, start + SAMPLE_WINDOW_LENGTH));
  }
  return (tokens * stride) / SAMPLE_WINDOW_LENGTH;
}

/** Estimates the tokens of a text that arrives in pieces, in memory that does not grow with it. */
export class TokenTally {
  #folded = 0;
  #recent = '';

  add(text: string): void {
    this.#recent += text;
    if (this.#recent.length < FOLD_LENGTH) return;
    const windows = Math.min(MAX_WINDOWS, WINDOWS_PER_FOLD * Math.floor(this.#recent.length / FOLD_LENGTH));
    this.#folded += estimateFromWindows(this.#recent, windows);
    this.#recent = '';
  }

  /** All of the text, unless it has grown too long to keep. */
  get whole(): string | null {
    return this.#folded === 0 ? this.#recent : null;
  }

  get isEmpty(): boolean {
    return this.#folded === 0 && this.#recent === '';
  }

  tokens(): number {
    return this.isEmpty ? 0 : Math.max(1, Math.round(this.#folded) + estimateTokenCount(this.#recent));
  }
}
