import type { Head } from '../../protocol/runner-frames.ts';
import type { Env } from '../env.ts';
import { GatewayError } from '../errors.ts';
import { type Channel, type Ending, type Errand, noRunner, openChannel } from './channel.ts';

export interface ProviderCall {
  method: string;
  /** Relative to the provider's base URL, with any query: `chat/completions?x=1`. */
  path: string;
  headers: Headers;
  /** Parts are sent in order, without being joined. */
  body: Uint8Array[] | null;
  signal: AbortSignal;
}

const BODILESS_STATUSES = new Set([204, 205, 304]);

function failure(errand: Errand, { reason, detail }: Ending): unknown {
  const provider = `the provider "${errand.provider}"`;
  if (reason === 'cancelled' && errand.signal.aborted) return errand.signal.reason;
  if (reason === 'no_runner') return noRunner(errand);
  return reason === 'failed'
    ? new GatewayError('provider_unreachable', `The runner's connection to ${provider} failed (${detail}).`)
    : new GatewayError('tunnel_unreachable', `The connection to the runner of ${provider} was lost.`);
}

function replyBody(channel: Channel, errand: Errand): ReadableStream<Uint8Array> {
  return new ReadableStream({
    type: 'bytes',
    async pull(controller) {
      const arrived = await channel.read();
      if (Array.isArray(arrived)) {
        for (const chunk of arrived) controller.enqueue(chunk);
      } else if (arrived.reason === 'complete') {
        controller.close();
        controller.byobRequest?.respond(0);
      } else controller.error(failure(errand, arrived));
    },
    cancel: channel.cancel,
  });
}

function reply({ status, headers }: Head, channel: Channel, errand: Errand): Response {
  const bodiless = BODILESS_STATUSES.has(status);
  if (bodiless) channel.cancel();
  try {
    return new Response(bodiless ? null : replyBody(channel, errand), { status, headers });
  } catch {
    channel.cancel();
    throw failure(errand, { reason: 'failed', detail: 'INVALID_HEADER' });
  }
}

/**
 * Like fetch, through a runner's socket: the provider's own status, headers and body, which errors if it is cut.
 * Throws a GatewayError when no reply comes: `no_runner`, `overloaded`, `provider_unreachable` or
 * `tunnel_unreachable`.
 */
export async function fetchViaRunner(env: Env, provider: string, call: ProviderCall): Promise<Response> {
  const { method, path, headers, signal } = call;
  const hasBody = call.body !== null;
  const errand: Errand = {
    provider,
    claim: { backend: null },
    opening: ({ stream }, bodyBytes) => ({
      type: 'request',
      stream,
      method,
      path,
      headers: [...headers],
      body_bytes: hasBody ? bodyBytes : null,
    }),
    body: call.body ?? [],
    signal,
  };
  const channel = await openChannel(env, errand);
  const head = await channel.head();
  errand.body = [];
  if ('reason' in head) throw failure(errand, head);
  return reply(head, channel, errand);
}
