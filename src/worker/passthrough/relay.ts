import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { concatBytes } from '../bytes.ts';
import type { Target } from '../catalog/route.ts';
import type { Exchange } from '../exchange.ts';
import { BodyCopy } from './copy.ts';
import { echoRewriter } from './echo.ts';
import { headersToCaller } from './headers.ts';
import { pipeEvents } from './tap.ts';
import { type BodyKind, ReplyWatch } from './watch.ts';

export interface RelayOptions {
  /** The name to put in the reply's `model`. */
  echo?: string | undefined;
  remember?: ((ids: string[]) => Promise<void>) | undefined;
  /** An event stream is expected, and one small enough for the tap to read to its end. */
  tappable?: boolean;
}

function kindOf(contentType = ''): BodyKind {
  if (/^text\/event-stream/i.test(contentType)) return 'events';
  return /json/i.test(contentType) ? 'json' : 'other';
}

/** Once `verdict` allows, gives the caller the provider's reply as it comes, and settles the exchange at its end. */
export async function relay(
  exchange: Exchange,
  upstream: Response,
  target: Target<OpenAiProvider>,
  verdict: Promise<void>,
  { echo, remember, tappable }: RelayOptions,
): Promise<Response> {
  const { status, body } = upstream;
  const { via } = target.provider;
  const headers = headersToCaller(upstream.headers);
  const encoding = headers['content-encoding'] ?? 'identity';
  // fetch has already decoded these two, where a provider compresses although it was asked not to.
  const wasDecoded = !via && (encoding === 'gzip' || encoding === 'br');
  if (wasDecoded) delete headers['content-encoding'];
  const kind = wasDecoded || encoding === 'identity' ? kindOf(headers['content-type']) : 'other';
  const length = wasDecoded ? 0 : Number(upstream.headers.get('content-length'));
  const watch = new ReplyWatch(exchange, target, status, kind, remember);
  const rewriter = echo && status < 300 && kind !== 'other' ? echoRewriter(echo, kind === 'events') : undefined;

  // A runner's bytes pass through JavaScript anyway, and copying them keeps its flow control.
  const isPiped = kind === 'events' && tappable && !rewriter && !via;
  const copy = body && !isPiped ? new BodyCopy(exchange, body, length) : undefined;
  const whole = await copy?.whole(verdict);
  exchange.hasWholeReply = whole !== undefined;
  await verdict;

  headers['x-request-id'] ??= exchange.record.id;
  const init: ResponseInit = { status, headers: Object.assign(headers, exchange.replyHeaders), encodeBody: 'manual' };
  exchange.replying(status);
  if (whole || !body) {
    if (whole) watch.see(whole);
    await watch.ended();
    return new Response(whole && rewriter ? concatBytes([...rewriter.push(whole), ...rewriter.end()]) : whole, init);
  }
  const { readable, writable } = length && !rewriter ? new FixedLengthStream(length) : new IdentityTransformStream();
  exchange.ctx.waitUntil(copy ? copy.copyTo(writable, watch, rewriter) : pipeEvents(exchange, body, writable, watch));
  return new Response(readable, init);
}
