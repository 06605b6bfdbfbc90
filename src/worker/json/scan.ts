import { GatewayError } from '../errors.ts';
import { stringEnd } from './string-end.ts';

export const MAX_DEPTH = 256;
export const MAX_NODES = 1_000_000;

/** Each node takes three places on the tape: its first byte, the byte after its last, and the node after it. */
export const NODE_SIZE = 3;

export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
export const OPEN_BRACE = 0x7b;
export const OPEN_BRACKET = 0x5b;
const COMMA = 0x2c;
const COLON = 0x3a;
/** In ASCII, both closing brackets come two after their opening ones. */
const TO_CLOSER = 2;

export interface Scan {
  /** Nodes in document order. An object's keys are nodes, each followed by its value. */
  tape: number[];
  /** Numbers and literals in arrays, which get no node: a prompt of token ids or a vector has very many. */
  bareValues: number;
}

function byteSet(characters: string): Uint8Array {
  const set = new Uint8Array(256);
  for (const character of characters) set[character.charCodeAt(0)] = 1;
  return set;
}

const SPACE = byteSet(' \t\r\n');
const DIGIT = byteSet('0123456789');

function fail(bytes: Uint8Array, at: number): never {
  const where = at >= bytes.length ? 'it ends too soon' : `unexpected character at byte ${at}`;
  throw new GatewayError('invalid_json', `The body is not valid JSON: ${where}.`);
}

function skipWhile(set: Uint8Array, bytes: Uint8Array, from: number): number {
  let at = from;
  while (at < bytes.length && set[bytes[at] as number]) at++;
  return at;
}

function skipDigits(bytes: Uint8Array, from: number): number {
  const end = skipWhile(DIGIT, bytes, from);
  return end > from ? end : fail(bytes, from);
}

function skipScalar(bytes: Uint8Array, from: number): number {
  const first = bytes[from];
  const literal = first === 0x74 ? 'true' : first === 0x66 ? 'false' : first === 0x6e ? 'null' : '';
  if (literal) {
    for (let i = 1; i < literal.length; i++) if (bytes[from + i] !== literal.charCodeAt(i)) fail(bytes, from + i);
    return from + literal.length;
  }
  let at = first === 0x2d ? from + 1 : from;
  at = bytes[at] === 0x30 ? at + 1 : skipDigits(bytes, at);
  if (bytes[at] === 0x2e) at = skipDigits(bytes, at + 1);
  if (bytes[at] !== 0x65 && bytes[at] !== 0x45) return at;
  return skipDigits(bytes, bytes[at + 1] === 0x2b || bytes[at + 1] === 0x2d ? at + 2 : at + 1);
}

function skipString(bytes: Uint8Array, view: DataView, from: number): number {
  const end = stringEnd(bytes, view, from);
  return end > 0 ? end : fail(bytes, -end);
}

/** Checks that `bytes` is one JSON object, and finds where its parts are without decoding any. */
export function scan(bytes: Uint8Array): Scan {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const tape: number[] = [];
  const open: number[] = [];
  let bareValues = 0;
  let container = 0;
  const hasByteOrderMark = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
  let at = skipWhile(SPACE, bytes, hasByteOrderMark ? 3 : 0);
  if (bytes[at] !== OPEN_BRACE) throw new GatewayError('invalid_json', 'The body must be a JSON object.');

  for (;;) {
    if (tape.length > MAX_NODES * NODE_SIZE) {
      throw new GatewayError('request_too_large', `The body has more than ${MAX_NODES} keys and values.`);
    }
    if (container === OPEN_BRACE) {
      const keyEnd = bytes[at] === QUOTE ? skipString(bytes, view, at) : fail(bytes, at);
      tape.push(at, keyEnd, tape.length + NODE_SIZE);
      at = skipWhile(SPACE, bytes, keyEnd);
      at = bytes[at] === COLON ? skipWhile(SPACE, bytes, at + 1) : fail(bytes, at);
    }

    const first = bytes[at];
    if (first === OPEN_BRACE || first === OPEN_BRACKET) {
      if (open.push(tape.length) > MAX_DEPTH) {
        throw new GatewayError('invalid_json', `The body is nested more than ${MAX_DEPTH} levels deep.`);
      }
      tape.push(at, 0, 0);
      container = first;
      at = skipWhile(SPACE, bytes, at + 1);
      if (bytes[at] !== container + TO_CLOSER) continue;
    } else {
      const end = first === QUOTE ? skipString(bytes, view, at) : skipScalar(bytes, at);
      if (first === QUOTE || container === OPEN_BRACE) tape.push(at, end, tape.length + NODE_SIZE);
      else bareValues++;
      at = skipWhile(SPACE, bytes, end);
    }

    while (bytes[at] === container + TO_CLOSER) {
      const node = open.pop() as number;
      tape[node + 1] = at + 1;
      tape[node + 2] = tape.length;
      at = skipWhile(SPACE, bytes, at + 1);
      if (open.length === 0) return at === bytes.length ? { tape, bareValues } : fail(bytes, at);
      container = bytes[tape[open[open.length - 1] as number] as number] as number;
    }
    at = bytes[at] === COMMA ? skipWhile(SPACE, bytes, at + 1) : fail(bytes, at);
  }
}
