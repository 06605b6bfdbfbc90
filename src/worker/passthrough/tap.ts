import { MIB } from '../bytes.ts';
import type { Exchange } from '../exchange.ts';
import { CUT, type ReplyWatch } from './watch.ts';

export const TAP_INTERVAL_MS = 500;
/** What the tap has read and a slow caller has not stays in memory, so the tap gives up past this. */
const MAX_TAPPED_BYTES = 32 * MIB;
const FIRST_BUFFER_BYTES = 16 * 1024;
const MAX_BUFFER_BYTES = 256 * 1024;

/**
 * Reads the second branch of a stream that the runtime is piping to the caller. It reads a few times a second, and so
 * runs once for dozens of tokens; once `piped` settles it reads the rest at once. Resolves to false if it gave up.
 */
async function tap(
  branch: ReadableStream,
  piped: Promise<unknown>,
  onBytes: (bytes: Uint8Array) => void,
): Promise<boolean> {
  const reader = branch.getReader({ mode: 'byob' });
  let isPiped = false;
  let wake: (() => void) | undefined;
  let timer: ReturnType<typeof setTimeout> | null = null;
  const hurry = (): void => {
    isPiped = true;
    clearTimeout(timer);
    wake?.();
  };
  piped.then(hurry, hurry);

  let buffer = new ArrayBuffer(FIRST_BUFFER_BYTES);
  for (let total = 0; total < MAX_TAPPED_BYTES; ) {
    // A read that asks for a minimum would hold back the caller's branch too.
    const { value } = await reader.read(new Uint8Array(buffer));
    if (!value?.length) return true;
    total += value.length;
    onBytes(value);
    buffer = value.buffer as ArrayBuffer;
    if (value.length === buffer.byteLength) {
      if (value.length < MAX_BUFFER_BYTES) buffer = new ArrayBuffer(value.length * 2);
    } else if (!isPiped) {
      await new Promise<void>((resolve) => {
        wake = resolve;
        timer = setTimeout(resolve, TAP_INTERVAL_MS);
      });
    }
  }
  await reader.cancel();
  return false;
}

/** The runtime moves the bytes, with no JavaScript for each chunk, and a tap takes the notes. */
export async function pipeEvents(
  exchange: Exchange,
  body: ReadableStream,
  sink: WritableStream,
  watch: ReplyWatch,
): Promise<void> {
  const [toCaller, toTap] = body.tee();
  const piped = exchange.unlessAborted(toCaller.pipeTo(sink, { preventClose: true, preventAbort: true }));
  let providerBroke = false;
  const tapped = tap(toTap, piped, watch.see).then(
    (sawAll) => sawAll || watch.lostSight(),
    () => {
      providerBroke = !exchange.abortedBy;
    },
  );
  try {
    await piped;
    await tapped;
    await watch.ended();
    await sink.close();
  } catch {
    await tapped;
    await watch.broke(providerBroke ? 'provider' : 'caller');
    await sink.abort(CUT).catch(() => {});
  }
}
