export const MIB = 1024 * 1024;

const decoder = new TextDecoder();
const encoder = new TextEncoder();

export const decodeText = (bytes: Uint8Array): string => decoder.decode(bytes);
export const encodeText = (text: string): Uint8Array => encoder.encode(text);

export const sizeOf = (parts: readonly Uint8Array[]): number => parts.reduce((sum, { length }) => sum + length, 0);

export function concatBytes(parts: readonly Uint8Array[]): Uint8Array {
  if (parts.length === 1) return parts[0] as Uint8Array;
  const whole = new Uint8Array(sizeOf(parts));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

const WORTH_FREEING_BYTES = 64 * 1024;

/**
 * Gives a large buffer back now, which leaves every view of it empty. Left to the collector, a few dozen prompts
 * would bring on a collection of the whole heap.
 */
export function free({ buffer }: Uint8Array): void {
  if (buffer.byteLength > WORTH_FREEING_BYTES) (buffer as ArrayBuffer).transfer(0);
}

/** Replaces the bytes from `start` up to `end`; an insertion has them equal. */
export interface Edit {
  start: number;
  end: number;
  text: string;
}

/** `bytes` with the edits made and nothing else changed, as pieces that share its memory. */
export function splice(bytes: Uint8Array, edits: readonly Edit[]): Uint8Array[] {
  const parts: Uint8Array[] = [];
  let offset = 0;
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
    parts.push(bytes.subarray(offset, start), encodeText(text));
    offset = end;
  }
  parts.push(bytes.subarray(offset));
  return parts;
}

/** The text of a body, up to about `maxBytes`; the rest is not read. */
export async function readStart({ body }: Response, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of body ?? []) {
      chunks.push(chunk);
      size += chunk.length;
      if (size >= maxBytes) break;
    }
  } catch (error) {
    forgetStack(error);
    throw error;
  }
  return decodeText(concatBytes(chunks));
}

/**
 * Call this with the error of a broken stream. The runtime keeps it in the stream, out of the collector's sight, and its
 * stack holds every object that was waiting on the read. If one of those holds the stream, none is ever freed.
 */
export function forgetStack(error: unknown): void {
  if (error instanceof Error) error.stack = error.message;
}
