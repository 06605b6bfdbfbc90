import { keyAt, type Landmark, MAX_LANDMARK_LENGTH, tagAt } from './landmarks.ts';
import { PREVIEW_LENGTH } from './redact.ts';
import { ASCII_KINDS, describeRun, kindOf, SYMBOL } from './scripts.ts';

/** Deltas are read once this many characters have gathered. */
const BATCH_LENGTH = 1024;
/** More bare text than this is no broken value: the JSON was over, or was never JSON. */
const MAX_BARE_LENGTH = 32;
/** More white space than this is worth showing, since a model held to a grammar may write nothing else. */
const MAX_INDENT_LENGTH = 40;
const MAX_SPELLED_BREAKS = 3;
const MAX_PIECES = 4 * PREVIEW_LENGTH;
const GAP = ' ... ';
const START_SHARE = 0.6;

const ENDS_PROSE = SYMBOL << 1;
const ENDS_STRING = SYMBOL << 2;
const LINE_BREAK = SYMBOL << 3;
/** Each ASCII character's kind, and whether it may end a run. */
const ASCII = Int32Array.from(ASCII_KINDS, (kind, code) => {
  const among = (characters: string, flag: number): number =>
    characters.includes(String.fromCharCode(code)) ? flag : 0;
  return kind | among('<[]{}`"', ENDS_PROSE) | among('<["\'\\', ENDS_STRING) | among('\n', LINE_BREAK);
});

const OPENS_JSON = /(?:\[\s{0,40})?\{\s{0,40}["']/y;
const LITERAL = /(?:(true|false)|(null)|-?\d{1,24}(?:\.\d{1,24})?(?:[eE][+-]?\d{1,3})?)(?![\w.])/y;
const ESCAPE = /\\(?:u([\da-fA-F]{4})|["\\/bfnrt])/y;

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** The start and the end of what does not fit: a tool call's JSON is most often broken at its end. */
function fit(pieces: readonly string[], maxLength: number): string {
  let whole = '';
  for (const piece of pieces) whole += piece;
  if (whole.length <= maxLength) return whole;
  const room = maxLength - GAP.length;
  let [start, end] = ['', ''];
  for (const piece of pieces) {
    if (start.length + piece.length > room * START_SHARE) break;
    start += piece;
  }
  for (const piece of pieces.toReversed()) {
    if (start.length + end.length + piece.length > room) break;
    end = piece + end;
  }
  return start + GAP + end;
}

/**
 * A text's shape: its template tags and its JSON's punctuation and keys, with a length and a script for each run of
 * anything else. It reads each character once, in memory that does not grow with the text.
 */
export class Shape {
  #unread = '';
  readonly #pieces: string[] = [];
  #runLength = 0;
  #runKinds = 0;
  #runBreaks = 0;
  /** How many objects and arrays are open; 0 in prose. */
  #depth = 0;
  /** A bit for each of them, innermost lowest, set for an object. */
  #objects = 0;
  #isKeyDue = false;
  /** The quote that opened the string being read, if one is. */
  #quote = '';

  add(delta: string): this {
    this.#unread += delta;
    if (this.#unread.length >= BATCH_LENGTH) this.#read(this.#unread.length - MAX_LANDMARK_LENGTH);
    return this;
  }

  /** Call after the last delta. */
  finish(maxLength = PREVIEW_LENGTH): string {
    this.#read(this.#unread.length);
    this.#endRun();
    return fit(this.#pieces, maxLength);
  }

  #read(end: number): void {
    const text = this.#unread;
    let at = 0;
    while (at < end) {
      if (this.#depth > 0 && !this.#quote) at += this.#stepInJson(text, at);
      else {
        at = this.#extendRun(text, at, end, this.#quote ? ENDS_STRING : ENDS_PROSE);
        if (at < end) at += this.#quote ? this.#stepInString(text, at) : this.#stepInProse(text, at);
      }
    }
    this.#unread = text.slice(at);
  }

  /** Nearly all of the time goes here. Gives the place of the first character that may end the run. */
  #extendRun(text: string, from: number, end: number, ends: number): number {
    const ascii = ASCII;
    const notable = ends | LINE_BREAK;
    let kinds = 0;
    let at = from;
    for (; at < end; at++) {
      const code = text.charCodeAt(at);
      const kind = code < 0x80 ? (ascii[code] as number) : kindOf(code);
      if (kind & notable) {
        if (kind & ends) break;
        this.#runBreaks++;
      }
      kinds |= kind;
    }
    this.#runKinds |= kinds & (ENDS_PROSE - 1);
    this.#runLength += at - from;
    return at;
  }

  // Each step gives the number of characters that it has read.

  #stepInProse(text: string, at: number): number {
    const character = text[at] as string;
    const tag = character === '<' || character === '[' || character === '`' ? tagAt(text, at) : undefined;
    if (tag) return this.#showLandmark(tag);
    const standsAlone = this.#runKinds === 0;
    if (character === '{' || character === '[') {
      if (standsAlone || matchAt(OPENS_JSON, text, at)) return this.#open(character);
    } else if (standsAlone) {
      if (character === '}' || character === ']') return this.#show(character);
      if (character === '"' && text[at + 1] === '{') return this.#openString(text, at);
    }
    return this.#addToRun(SYMBOL);
  }

  #stepInString(text: string, at: number): number {
    const character = text[at] as string;
    if (character === this.#quote) {
      this.#show(character);
      this.#quote = '';
      return 1;
    }
    if (character !== '\\') {
      const tag = tagAt(text, at);
      return tag ? this.#showLandmark(tag) : this.#addToRun(SYMBOL);
    }
    if (text[at + 1] === this.#quote) return this.#addToRun(SYMBOL, 2);
    const sequence = matchAt(ESCAPE, text, at);
    if (!sequence) return this.#show('\\');
    return this.#addToRun(sequence[1] ? kindOf(Number.parseInt(sequence[1], 16)) : SYMBOL, sequence[0].length);
  }

  #stepInJson(text: string, at: number): number {
    const character = text[at] as string;
    const kind = kindOf(text.charCodeAt(at));
    if (kind === 0) return this.#addToRun(0);
    const isKeyDue = this.#isKeyDue;
    this.#isKeyDue = character === ',' && (this.#objects & 1) === 1;
    if (character === ',' || character === ':') return this.#show(character);
    if (character === '}' || character === ']') return this.#close(character);
    if (character === '"' || (character === "'" && this.#runKinds === 0)) {
      const key = isKeyDue ? keyAt(text, at) : undefined;
      return key ? this.#showLandmark(key) : this.#openString(text, at);
    }
    const tag = kind === SYMBOL ? tagAt(text, at) : undefined;
    if (tag) {
      this.#showLandmark(tag);
      this.#depth = 0;
      return tag.length;
    }
    if (character === '{' || character === '[') return this.#open(character);
    const literal = this.#runKinds === 0 ? matchAt(LITERAL, text, at) : null;
    if (literal) return this.#show(literal[1] ? '«bool»' : (literal[2] ?? '«number»'), literal[0].length);
    if (this.#runLength >= MAX_BARE_LENGTH) this.#depth = 0;
    return this.#addToRun(kind);
  }

  #open(bracket: string): number {
    this.#show(bracket);
    this.#depth++;
    this.#isKeyDue = bracket === '{';
    this.#objects = (this.#objects << 1) | Number(this.#isKeyDue);
    return 1;
  }

  #close(bracket: string): number {
    this.#show(bracket);
    this.#depth--;
    this.#objects >>>= 1;
    return 1;
  }

  /** A brace after the quote is shown, as it gives away arguments that were encoded twice. */
  #openString(text: string, at: number): number {
    const quote = text[at] as string;
    const length = text[at + 1] === '{' ? this.#show(`${quote}{`, 2) : this.#show(quote);
    this.#quote = quote;
    return length;
  }

  /** Adds one character, which took `spelledLength` to write. */
  #addToRun(kind: number, spelledLength = 1): number {
    this.#runKinds |= kind;
    this.#runLength++;
    return spelledLength;
  }

  #showLandmark({ shown, length }: Landmark): number {
    return this.#show(shown, length);
  }

  #show(piece: string, length = 1): number {
    this.#endRun();
    const pieces = this.#pieces;
    // No piece is empty, so those in the middle could never be shown.
    if (pieces.push(piece) > MAX_PIECES) pieces.splice(PREVIEW_LENGTH, pieces.length - 2 * PREVIEW_LENGTH);
    return length;
  }

  #endRun(): void {
    const length = this.#runLength;
    if (length === 0) return;
    const isIndent = this.#runKinds === 0 && this.#depth > 0 && !this.#quote && length <= MAX_INDENT_LENGTH;
    if (this.#runBreaks === length && length <= MAX_SPELLED_BREAKS) this.#pieces.push('\\n'.repeat(length));
    else if (!isIndent) this.#pieces.push(describeRun(length, this.#runKinds, this.#runBreaks));
    this.#runLength = 0;
    this.#runKinds = 0;
    this.#runBreaks = 0;
  }
}

/** Follows the shape of a text's start, when the rest was not read. */
export const inAll = (size: string | number): string => `... ${size} in all`;

/** `rest` follows the shape, within `maxLength`. */
export function shapeOf(text: string, rest = '', maxLength = PREVIEW_LENGTH): string {
  return new Shape().add(text).finish(maxLength - rest.length) + rest;
}
