import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { concatBytes } from '../bytes.ts';
import type { Target } from '../catalog/route.ts';
import type { Exchange } from '../exchange.ts';
import { echoRewriter, type Rewriter } from './echo.ts';
import { headersToCaller } from './headers.ts';
import { tap } from './tap.ts';
import { type BodyKind, ReplyWatch } from './watch.ts';

const READ_BYTES = 64 * 1024;

export interface RelayOptions {
  /** The name to put in the reply's `model`. */
  echo?: string | undefined;
  remember?: ((ids: string[]) => Promise<void>) | undefined;
}

const CUT = "The provider's reply was cut.";

/** The runtime moves the bytes, with no JavaScript for each chunk, and a tap takes the notes. */
async function pipeEvents(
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
      providerBroke = !exchange.signal.aborted;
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

type Read = Promise<ReadableStreamReadResult<Uint8Array>>;

/** Each chunk is written before the next is read, so a slow caller slows the provider and nothing piles up. */
async function copyBody(
  exchange: Exchange,
  reader: ReadableStreamBYOBReader,
  first: Read,
  sink: WritableStream,
  watch: ReplyWatch,
  rewriter: Rewriter | undefined,
): Promise<void> {
  const writer = sink.getWriter();
  let side: 'caller' | 'provider' = 'provider';
  const write = async (parts: Uint8Array[]): Promise<void> => {
    side = 'caller';
    if (parts.length) await exchange.unlessAborted(writer.write(concatBytes(parts)));
    side = 'provider';
  };
  try {
    for (let { value } = await first; value?.length; { value } = await reader.read(new Uint8Array(value.buffer))) {
      watch.see(value);
      await write(rewriter ? rewriter.push(value.slice()) : [value]);
    }
    await write(rewriter?.end() ?? []);
    await watch.ended();
    await writer.close();
  } catch {
    await watch.broke(side);
    await writer.abort(CUT).catch(() => {});
  }
}

function kindOf(contentType = ''): BodyKind {
  if (/^text\/event-stream/i.test(contentType)) return 'events';
  return /json/i.test(contentType) ? 'json' : 'other';
}

/** Gives the caller the provider's reply as it comes, and settles the exchange when that is over. */
export async function relay(
  exchange: Exchange,
  upstream: Response,
  target: Target<OpenAiProvider>,
  { echo, remember }: RelayOptions,
): Promise<Response> {
  const { status, body } = upstream;
  const headers = headersToCaller(upstream.headers);
  headers['x-request-id'] ??= exchange.record.id;
  Object.assign(headers, exchange.replyHeaders);
  // fetch has already decoded these two, where a provider compresses although it was asked not to.
  const wasDecoded = !target.provider.via && /^(gzip|br)$/.test(headers['content-encoding'] ?? '');
  if (wasDecoded) delete headers['content-encoding'];
  const init: ResponseInit = { status, headers, encodeBody: 'manual' };
  const kind = headers['content-encoding']?.replace('identity', '') ? 'other' : kindOf(headers['content-type']);
  const watch = new ReplyWatch(exchange, target, status, kind, remember);
  const rewriter = echo && status < 300 && kind !== 'other' ? echoRewriter(echo, kind === 'events') : undefined;
  exchange.replying(status);

  if (!body) {
    await watch.ended();
    return new Response(null, init);
  }
  // A runner's bytes pass through JavaScript anyway, and the loop below keeps its flow control.
  if (kind === 'events' && !rewriter && !target.provider.via) {
    const { readable, writable } = new IdentityTransformStream();
    exchange.ctx.waitUntil(pipeEvents(exchange, body, writable, watch));
    return new Response(readable, init);
  }

  const length = wasDecoded || rewriter ? 0 : Number(upstream.headers.get('content-length'));
  const isSmall = length > 0 && length <= READ_BYTES;
  const reader = body.getReader({ mode: 'byob' });
  const first: Read = reader.read(new Uint8Array(isSmall ? length : READ_BYTES));
  // Most replies are short and come in one read. They need no stream.
  const whole = isSmall && (await first.catch(() => undefined))?.value;
  if (whole && whole.length === length) {
    watch.see(whole);
    await watch.ended();
    return new Response(whole, init);
  }
  const { readable, writable } = length ? new FixedLengthStream(length) : new IdentityTransformStream();
  exchange.ctx.waitUntil(copyBody(exchange, reader, first, writable, watch, rewriter));
  return new Response(readable, init);
}
