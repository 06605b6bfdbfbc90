// Most prompts have no tag and no JSON, and so their shape is one run. That can be read off the request's bytes, which
// costs less than decoding them. This errs only towards decoding, and can give nothing but a length and a script.
import { BACKSLASH, OPEN_BRACE, OPEN_BRACKET } from '../json/scan.ts';
import { PREVIEW_SOURCE_LENGTH } from './redact.ts';
import { ASCII_KINDS, describeRun, kindOf, SYMBOL } from './scripts.ts';

const APOSTROPHE = 0x27;
const ANGLE = 0x3c;
const BACKTICK = 0x60;
const SLASH = 0x2f;
const SPACE = 0x20;
const N = 0x6e;
const U = 0x75;
const NOTABLE = SYMBOL << 1;

/** An ASCII byte's kind, unless it needs a closer look. */
const BY_BYTE = new Int32Array(0x100).fill(NOTABLE);
BY_BYTE.set(ASCII_KINDS);
for (const character of '\\<[{`') BY_BYTE[character.charCodeAt(0)] = NOTABLE;

const isBlankEscape = (letter: number): boolean =>
  letter === N || letter === 0x72 || letter === 0x74 || letter === 0x66;
const hexValue = (digit: number): number => (digit & 0xf) + (digit >> 6) * 9;

/** Whether a tag or JSON could begin with the byte at `at`. */
function mayBeginStructure(bytes: Uint8Array, at: number): boolean {
  const byte = bytes[at];
  const next = bytes[at + 1] as number;
  if (byte === BACKTICK) return next === BACKTICK || next === BACKSLASH;
  if (byte === ANGLE) return next !== SPACE;
  if (byte === OPEN_BRACKET) return next === SLASH || next === BACKSLASH || (next >= 0x41 && next <= 0x5a);
  if (byte !== OPEN_BRACE) return false;
  let after = at + 1;
  while (bytes[after] === SPACE || (bytes[after] === BACKSLASH && isBlankEscape(bytes[after + 1] as number))) {
    after += bytes[after] === SPACE ? 1 : 2;
    if (after - at > PREVIEW_SOURCE_LENGTH) return true;
  }
  return bytes[after] === BACKSLASH || bytes[after] === APOSTROPHE;
}

/** The first code unit of the character whose UTF-8 begins at `at`, near enough to tell its kind. */
function unitAt(bytes: Uint8Array, at: number): number {
  const lead = bytes[at] as number;
  const second = (bytes[at + 1] as number) & 0x3f;
  if (lead < 0xe0) return ((lead & 0x1f) << 6) | second;
  if (lead < 0xf0) return ((lead & 0xf) << 12) | (second << 6) | ((bytes[at + 2] as number) & 0x3f);
  return 0xd7c0 + (((lead & 0x7) << 8) | (second << 2));
}

/** The shape of the start of the JSON string between `start` and `end`, or undefined if it may have more than one run. */
export function plainProse(
  bytes: Uint8Array,
  start: number,
  end: number,
): { run: string; isWhole: boolean } | undefined {
  // A bracket or a line break with nothing but white space before it is shown as it is.
  const first = bytes[start] as number;
  const beginsWithWord = first >= 0x80 || (BY_BYTE[first] as number) & (SYMBOL - 1);
  if (!beginsWithWord && !(first === BACKSLASH && bytes[start + 1] === U)) return undefined;
  // The bundle makes variables of this module's constants, so the loop keeps its own.
  const byByte = BY_BYTE;
  const notable = NOTABLE;
  const maxLength = PREVIEW_SOURCE_LENGTH;
  let kinds = 0;
  let length = 0;
  let lineBreaks = 0;
  let at = start;
  for (; at < end && length < maxLength; length++) {
    // Four plain bytes at a step, while there are more to come.
    for (
      const stop = Math.min(end, at + maxLength - length) - 4;
      at < stop && (bytes[at + 3] as number) < 0x80;
      at += 4, length += 4
    ) {
      const four =
        (byByte[bytes[at] as number] as number) |
        (byByte[bytes[at + 1] as number] as number) |
        (byByte[bytes[at + 2] as number] as number) |
        (byByte[bytes[at + 3] as number] as number);
      if (four & notable) break;
      kinds |= four;
    }
    const byte = bytes[at] as number;
    const kind = byByte[byte] as number;
    if (kind !== notable) {
      kinds |= kind;
      at++;
    } else if (byte >= 0x80) {
      kinds |= kindOf(unitAt(bytes, at));
      if (byte >= 0xf0) length++;
      at += byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
    } else if (byte !== BACKSLASH) {
      if (mayBeginStructure(bytes, at++)) return undefined;
      kinds |= SYMBOL;
    } else if (bytes[at + 1] === U) {
      let unit = 0;
      for (let digit = at + 2; digit < at + 6; digit++) unit = (unit << 4) | hexValue(bytes[digit] as number);
      // Go spells < in this way.
      if (unit < 0x80) return undefined;
      kinds |= kindOf(unit);
      at += 6;
    } else {
      if (bytes[at + 1] === N) lineBreaks++;
      else if (!isBlankEscape(bytes[at + 1] as number)) kinds |= SYMBOL;
      at += 2;
    }
  }
  return { run: describeRun(length, kinds, lineBreaks), isWhole: at >= end };
}
