import { decodeText } from '../bytes.ts';
import { BACKSLASH, NODE_SIZE, OPEN_BRACE, OPEN_BRACKET, QUOTE, scan } from './scan.ts';

/** A place in a JsonDocument. */
export type JsonNode = number;

/** The longest that one UTF-16 unit can be spelled: `\uXXXX`. */
const ESCAPE_BYTES = 6;
const SHORT_STRING_BYTES = 40;

/** A JSON object left as its bytes, so that a few parts can be read or replaced and the rest stays as it was sent. */
export class JsonDocument {
  static readonly ROOT: JsonNode = 0;

  readonly bytes: Uint8Array;
  readonly bareValues: number;
  readonly #tape: number[];

  /** Throws a GatewayError unless `bytes` is a JSON object within the scanner's limits. */
  constructor(bytes: Uint8Array) {
    const { tape, bareValues } = scan(bytes);
    this.bytes = bytes;
    this.bareValues = bareValues;
    this.#tape = tape;
  }

  start(node: JsonNode): number {
    return this.#tape[node] as number;
  }

  end(node: JsonNode): number {
    return this.#tape[node + 1] as number;
  }

  /** The first node that is not part of this one. */
  after(node: JsonNode): JsonNode {
    return this.#tape[node + 2] as number;
  }

  /** The next node in document order: a container's first child, or a key's value. */
  next(node: JsonNode): JsonNode {
    return node + NODE_SIZE;
  }

  #firstByte(node: JsonNode | undefined): number {
    return node === undefined ? 0 : (this.bytes[this.start(node)] as number);
  }

  isObject(node: JsonNode | undefined): boolean {
    return this.#firstByte(node) === OPEN_BRACE;
  }

  isString(node: JsonNode | undefined): boolean {
    return this.#firstByte(node) === QUOTE;
  }

  /** An object's keys, repeated ones included. */
  keys(object: JsonNode): JsonNode[] {
    const keys: JsonNode[] = [];
    for (let key = this.next(object); key < this.after(object); key = this.after(this.next(key))) keys.push(key);
    return keys;
  }

  /** The strings, objects and arrays in an array; none for any other node. */
  elements(array: JsonNode | undefined): JsonNode[] {
    const elements: JsonNode[] = [];
    if (array === undefined || this.#firstByte(array) !== OPEN_BRACKET) return elements;
    for (let node = this.next(array); node < this.after(array); node = this.after(node)) elements.push(node);
    return elements;
  }

  /** The value under `name`. Of repeated keys the last counts, as in JSON.parse. */
  member(object: JsonNode | undefined, name: string): JsonNode | undefined {
    if (object === undefined || !this.isObject(object)) return undefined;
    let found: JsonNode | undefined;
    for (let key = this.next(object); key < this.after(object); key = this.after(this.next(key))) {
      if (this.is(key, name)) found = this.next(key);
    }
    return found;
  }

  /** A top-level value. */
  field(name: string): JsonNode | undefined {
    return this.member(JsonDocument.ROOT, name);
  }

  /** Whether the node is this string, however it is spelled. */
  is(node: JsonNode | undefined, text: string): boolean {
    if (node === undefined || !this.isString(node)) return false;
    const start = this.start(node) + 1;
    const length = this.end(node) - 1 - start;
    if (length < text.length || length > text.length * ESCAPE_BYTES) return false;
    for (let i = 0; i < text.length; i++) {
      const byte = this.bytes[start + i] as number;
      if (byte === BACKSLASH || byte > 0x7f) return this.value(node) === text;
      if (byte !== text.charCodeAt(i)) return false;
    }
    return length === text.length;
  }

  value(node: JsonNode): unknown {
    return JSON.parse(decodeText(this.bytes.subarray(this.start(node), this.end(node))));
  }

  /** A string's text, cut to `maxLength`; only as much is decoded as that needs. Undefined for any other node. */
  string(node: JsonNode | undefined, maxLength: number): string | undefined {
    if (node === undefined || !this.isString(node)) return undefined;
    const start = this.start(node) + 1;
    const end = this.end(node) - 1;
    if (end - start <= Math.min(SHORT_STRING_BYTES, maxLength)) {
      // Cheaper than a call into the runtime's decoder.
      let text = '';
      let at = start;
      for (; at < end && this.bytes[at] !== BACKSLASH && (this.bytes[at] as number) < 0x80; at++) {
        text += String.fromCharCode(this.bytes[at] as number);
      }
      if (at === end) return text;
    }
    if (end - start <= maxLength) return this.value(node) as string;
    let cut = start;
    for (let length = 0; cut < end && length < maxLength; length++) cut += this.#characterBytes(cut);
    const text: string = JSON.parse(`${decodeText(this.bytes.subarray(start - 1, cut))}"`);
    return text.slice(0, maxLength);
  }

  #characterBytes(at: number): number {
    if (this.bytes[at] === BACKSLASH) return this.bytes[at + 1] === 0x75 ? ESCAPE_BYTES : 2;
    let size = 1;
    while (size < 4 && ((this.bytes[at + size] as number) & 0xc0) === 0x80) size++;
    return size;
  }

  boolean(node: JsonNode | undefined): boolean | undefined {
    const first = this.#firstByte(node);
    return first === 0x74 ? true : first === 0x66 ? false : undefined;
  }

  number(node: JsonNode | undefined): number | undefined {
    const first = this.#firstByte(node);
    return first === 0x2d || (first >= 0x30 && first <= 0x39) ? (this.value(node as JsonNode) as number) : undefined;
  }
}
