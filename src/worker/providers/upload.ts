import { concatBytes, free, MIB, sizeOf } from '../bytes.ts';

const SLICE_BYTES = 256 * 1024;

async function writeAll(parts: readonly Uint8Array[], sink: WritableStream): Promise<void> {
  const writer = sink.getWriter();
  for (const part of parts) {
    for (let at = 0; at < part.length; at += SLICE_BYTES) await writer.write(part.subarray(at, at + SLICE_BYTES));
  }
  await writer.close();
}

/** Calls `send` with a body for fetch. Joining is cheapest, but fetch copies the result, so a large one goes in slices. */
export function upload(
  parts: readonly Uint8Array[],
  send: (body: Uint8Array | ReadableStream) => Promise<Response>,
): Promise<Response> {
  const size = sizeOf(parts);
  if (size > MIB) {
    const { readable, writable } = new FixedLengthStream(size);
    // If the connection fails, fetch says so.
    writeAll(parts, writable).catch(() => {});
    return send(readable);
  }
  const joined = concatBytes(parts);
  const response = send(joined);
  // A lone part is the caller's own body, which another target may need.
  if (parts.length > 1) free(joined);
  return response;
}
