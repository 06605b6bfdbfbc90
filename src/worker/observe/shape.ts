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
/** How much of a shape may go to the tags between its two ends. */
const TAG_SHARE = 0.5;
const MAX_MIDDLE_TAGS = 8;
/** A fault this near to the end of a text shows in the end of its shape. */
const NEAR_END_LENGTH = 8;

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

const isTag = (piece: string): boolean => piece.length > 1 && (piece[0] === '<' || piece[0] === '[');

/** The places of the tags between `from` and `to`, one for each spelling. A stray tag is a rare one, so those come first. */
function tagsAmong(pieces: readonly string[], from: number, to: number): number[] {
  const tags = new Map<string, { at: number; rank: number }>();
  for (let at = from; at < to; at++) {
    const piece = pieces[at] as string;
    if (!isTag(piece)) continue;
    // Each <parameter=key> is rare too, but only for its key.
    const tag = tags.get(piece) ?? { at, rank: piece.includes('=') ? MAX_PIECES : 0 };
    tag.rank++;
    tags.set(piece, tag);
  }
  return [...tags.values()]
    .sort((a, b) => a.rank - b.rank)
    .slice(0, MAX_MIDDLE_TAGS)
    .map(({ at }) => at);
}

/** The first piece that is left out, and the one after the last, when the two ends share `room`. */
function gapIn(pieces: readonly string[], room: number): [from: number, to: number] {
  let [from, to, length] = [0, pieces.length, 0];
  const lengthAt = (at: number): number => (pieces[at] as string).length;
  while (from < to && length + lengthAt(from) <= room * START_SHARE) length += lengthAt(from++);
  while (from < to && length + lengthAt(to - 1) <= room) length += lengthAt(--to);
  return [from, to];
}

/** The start and the end of what does not fit, as JSON is most often broken at its end, and the tags between them. */
function fit(pieces: readonly string[], maxLength: number): string {
  let whole = '';
  for (const piece of pieces) whole += piece;
  if (whole.length <= maxLength) return whole;
  let room = maxLength - GAP.length;
  const leastRoom = room * (1 - TAG_SHARE);
  const tags = new Set<number>();
  for (const at of tagsAmong(pieces, ...gapIn(pieces, leastRoom))) {
    const left = room - (pieces[at] as string).length - GAP.length;
    if (left < leastRoom) continue;
    room = left;
    tags.add(at);
  }
  const [from, to] = gapIn(pieces, room);
  let shown = '';
  for (const [at, piece] of pieces.entries()) {
    if (at < from || at >= to || tags.has(at)) shown += piece;
    else if (!shown.endsWith(GAP)) shown += GAP;
  }
  return shown;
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
    if (pieces.push(piece) > MAX_PIECES) {
      // No piece is empty, so of those in the middle only tags could ever be shown.
      const tags = tagsAmong(pieces, PREVIEW_LENGTH, pieces.length - PREVIEW_LENGTH).sort((a, b) => a - b);
      const kept = tags.flatMap((at) => [pieces[at] as string, GAP]);
      pieces.splice(PREVIEW_LENGTH, pieces.length - 2 * PREVIEW_LENGTH, ...kept);
    }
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

/** All of a string but its closing quote, as far as it is legal. */
const STRING_BODY = /"(?:[ !#-[\]-\uffff]+|\\(?:u[\da-fA-F]{4}|["\\/bfnrt]))*/y;
const SCALAR = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;

/** Where a text stops being JSON, or its length. `JSON.parse` gives no place for some faults. */
function faultIn(text: string): number {
  const closers: string[] = [];
  let due: 'value' | 'key' | ':' | ',' = 'value';
  let mayClose = false;
  let at = 0;
  const skip = (pattern: RegExp): number => matchAt(pattern, text, at)?.[0].length ?? 0;
  for (; at < text.length; at++) {
    const character = text[at];
    if (character === ' ' || character === '\n' || character === '\t' || character === '\r') continue;
    if (mayClose && character === closers.at(-1)) {
      closers.pop();
      due = ',';
    } else if (due === ':' || due === ',') {
      if (character !== due || closers.length === 0) return at;
      due = due === ',' && closers.at(-1) === '}' ? 'key' : 'value';
    } else if (character === '"') {
      at += skip(STRING_BODY);
      if (text[at] !== '"') return at;
      due = due === 'key' ? ':' : ',';
    } else if (due === 'key') return at;
    else if (character === '{' || character === '[') {
      closers.push(character === '{' ? '}' : ']');
      due = character === '{' ? 'key' : 'value';
    } else {
      const length = skip(SCALAR);
      if (length === 0) return at;
      at += length - 1;
      due = ',';
    }
    mayClose = due === ',' || character === '{' || character === '[';
  }
  return text.length;
}

/** The shape of a text that should be JSON. If it is too long to show whole, it ends where the JSON breaks. */
export function shapeOfArguments(text: string): string {
  const shape = shapeOf(text);
  if (!shape.includes(GAP) || !/^\s*[{[]/.test(text)) return shape;
  const at = faultIn(text);
  if (at >= text.length - NEAR_END_LENGTH) return shape;
  const end = at + (tagAt(text, at)?.length ?? 1);
  return shapeOf(text.slice(0, end), `... breaks at ${at} of ${text.length}`);
}
