import { MIB } from '../body.ts';
import { concatBytes, sizeOf } from '../bytes.ts';

const SLICE_BYTES = 256 * 1024;

async function writeAll(parts: readonly Uint8Array[], sink: WritableStream): Promise<void> {
  const writer = sink.getWriter();
  for (const part of parts) {
    for (let at = 0; at < part.length; at += SLICE_BYTES) await writer.write(part.subarray(at, at + SLICE_BYTES));
  }
  await writer.close();
}

/** A body for fetch. Joining is cheapest, but fetch copies the result again, so a large body goes out in slices. */
export function uploadOf(parts: readonly Uint8Array[]): Uint8Array | ReadableStream {
  const size = sizeOf(parts);
  if (size <= MIB) return concatBytes(parts);
  const { readable, writable } = new FixedLengthStream(size);
  // If the connection fails, fetch says so.
  writeAll(parts, writable).catch(() => {});
  return readable;
}
