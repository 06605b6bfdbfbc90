import type {
  ProviderTunnelFrame,
  ProviderTunnelRequest,
  ReplyHead,
  RunOpening,
} from '../../protocol/runner-frames.ts';
import { decodeData, Inflow, Outflow } from '../../protocol/runner-socket.ts';
import { sizeOf } from '../bytes.ts';
import type { Env } from '../env.ts';
import { GatewayError, overloaded } from '../errors.ts';
import { closeSocket, listenOn, sendIfOpen } from '../sockets.ts';
import { connectToPool } from './stubs.ts';
import type { PoolFrame } from './wire.ts';

export type Assignment = Extract<PoolFrame, { type: 'assigned' }>;

/** Why a channel closed. `failed` is the runner's own word, with its code in `detail`; `lost` is a broken link. */
export interface ChannelEnd {
  reason: 'complete' | 'failed' | 'lost' | 'overrun' | 'cancelled';
  detail?: string;
}

export interface ChannelRequest {
  provider: string;
  /** null asks for the provider's tunnel. */
  backend: string | null;
  avoid?: string;
  opening(assignment: Assignment, bodyBytes: number): RunOpening | ProviderTunnelRequest;
  body: readonly Uint8Array[];
  signal: AbortSignal;
}

export function noRunner(provider: string, backend: string | null): GatewayError {
  const wanted = backend === null ? 'a tunnel to it' : `a backend named ${JSON.stringify(backend)}`;
  return new GatewayError('no_runner', `No runner connected for the provider "${provider}" has ${wanted}.`);
}

/** Resolves once the pool has found a runner. Throws `no_runner`, `overloaded` or the signal's reason. */
export async function openChannel(env: Env, request: ChannelRequest): Promise<Channel> {
  const { provider, backend, avoid, body, signal } = request;
  signal.throwIfAborted();
  const client = { role: 'caller', request: { backend, avoid, bodyBytes: sizeOf(body) } } as const;
  const response = await connectToPool(env, provider, client).catch((cause) => {
    throw overloaded(`The runners of the provider "${provider}" cannot be reached just now.`, cause);
  });
  if (response.webSocket) return new Channel(response.webSocket, request);
  if ((await response.text()) === 'no_runner') throw noRunner(provider, backend);
  throw overloaded(`The runners of the provider "${provider}" have too many requests open.`);
}

/**
 * The Worker's end of one stream to a runner. It is a socket to the pool, because a socket's closing reaches the
 * other end at once, whereas a cancelled response body is noticed only at its next write.
 */
export class Channel {
  assignment: Assignment | undefined;
  ending: ChannelEnd | undefined;

  readonly #socket: WebSocket;
  readonly #signal: AbortSignal;
  /** Dropped once it is sent, so that a long reply does not hold a large prompt. */
  #unsent: ChannelRequest | undefined;
  #flow: { inflow: Inflow; outflow: Outflow } | undefined;
  #head: ReplyHead | undefined;
  #chunks: Uint8Array[] = [];
  #wake: (() => void) | undefined;

  constructor(socket: WebSocket, request: ChannelRequest) {
    this.#socket = socket;
    this.#signal = request.signal;
    this.#unsent = request;
    listenOn(
      socket,
      (message) => this.#receive(message),
      () => this.close({ reason: 'lost' }),
    );
    request.signal.addEventListener('abort', this.cancel);
    if (request.signal.aborted) this.cancel();
  }

  readonly cancel = (): void => {
    this.#chunks = [];
    this.close({ reason: 'cancelled' });
  };

  /** What has already arrived can still be read. Only the first ending counts. */
  close(ending: ChannelEnd): void {
    if (this.ending) return;
    this.ending = ending;
    this.#flow?.outflow.close();
    this.#signal.removeEventListener('abort', this.cancel);
    closeSocket(this.#socket);
    this.#wake?.();
  }

  /** A tunnelled reply's status and headers, or the ending that came instead. */
  async head(): Promise<ReplyHead | ChannelEnd> {
    for (;;) {
      const result = this.#head ?? this.ending;
      if (result) return result;
      await this.#change();
    }
  }

  /** All the bytes that have arrived, or else the ending. The runner gets credit only for what is read. */
  async read(): Promise<Uint8Array[] | ChannelEnd> {
    while (this.#chunks.length === 0) {
      if (this.ending) return this.ending;
      await this.#change();
    }
    const chunks = this.#chunks;
    this.#chunks = [];
    this.#flow?.inflow.used(sizeOf(chunks));
    return chunks;
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  /** The pool has checked each frame already. */
  #receive(message: string | ArrayBuffer): void {
    if (this.ending) return;
    const frame: PoolFrame | ProviderTunnelFrame =
      typeof message === 'string' ? JSON.parse(message) : decodeData(new Uint8Array(message));
    switch (frame.type) {
      case 'assigned':
        this.#begin(frame);
        break;
      case 'credit':
        this.#flow?.outflow.grant(frame.bytes);
        break;
      case 'head':
        this.#head ??= frame;
        break;
      case 'data':
        if (this.#flow?.inflow.arrived(frame.bytes.length)) this.#chunks.push(frame.bytes);
        else this.close({ reason: 'overrun' });
        break;
      case 'end':
        this.close({ reason: frame.error ? 'failed' : 'complete', detail: frame.error });
        break;
      case 'dropped':
        this.close({ reason: 'lost' });
    }
    this.#wake?.();
  }

  #begin(assignment: Assignment): void {
    const send = (message: string | Uint8Array): void => sendIfOpen(this.#socket, message);
    this.assignment = assignment;
    this.#flow = { inflow: new Inflow(assignment.stream, send), outflow: new Outflow(assignment.stream, send) };
    const { body, opening } = this.#unsent as ChannelRequest;
    this.#unsent = undefined;
    send(JSON.stringify(opening(assignment, sizeOf(body))));
    for (const part of body) this.#flow.outflow.write(part);
  }
}
