import type { Head, ProviderTunnelFrame, ProviderTunnelRequest, RunOpening } from '../../protocol/runner-frames.ts';
import { decodeData, Inflow, Outflow } from '../../protocol/runner-socket.ts';
import { sizeOf } from '../bytes.ts';
import type { Env } from '../env.ts';
import { GatewayError, overloaded } from '../errors.ts';
import { type PoolFrame, visitPool } from './pool.ts';
import type { Claim } from './scheduler.ts';
import { closeSocket, listenOn, sendIfOpen } from './sockets.ts';

export type Assignment = Extract<PoolFrame, { type: 'assigned' }>;

/** Why a channel closed. `failed` is the runner's own word, with its code in `detail`. */
export interface Ending {
  reason: 'complete' | 'failed' | 'no_runner' | 'runner_lost' | 'pool_lost' | 'overrun' | 'cancelled' | 'timeout';
  detail?: string;
}

export interface Errand {
  provider: string;
  claim: Omit<Claim, 'bodyBytes'>;
  opening(assignment: Assignment, bodyBytes: number): RunOpening | ProviderTunnelRequest;
  /** Its owner empties this once it cannot be needed again, so that a long reply does not hold a large prompt. */
  body: readonly Uint8Array[];
  signal: AbortSignal;
}

export function noRunner({ provider, claim }: Pick<Errand, 'provider' | 'claim'>): GatewayError {
  const wanted = claim.backend === null ? 'a tunnel to it' : `a backend named ${JSON.stringify(claim.backend)}`;
  return new GatewayError('no_runner', `No runner connected for the provider "${provider}" has ${wanted}.`);
}

/** Resolves once the pool has accepted the errand. Throws `no_runner`, `overloaded` or the signal's reason. */
export async function openChannel(env: Env, errand: Errand): Promise<Channel> {
  const { provider, body, signal } = errand;
  signal.throwIfAborted();
  const claim = { ...errand.claim, bodyBytes: sizeOf(body) };
  const response = await visitPool(env, provider, { role: 'caller', claim }).catch((cause) => {
    throw overloaded(`The runners of the provider "${provider}" cannot be reached just now.`, cause);
  });
  if (response.webSocket) return new Channel(response.webSocket, errand);
  if ((await response.text()) === 'no_runner') throw noRunner(errand);
  throw overloaded(`Too many requests are waiting for the runners of the provider "${provider}".`);
}

/**
 * The Worker's end of one stream to a runner. It is a socket to the pool, because a socket's closing reaches the
 * other end at once, whereas a cancelled response body is noticed only at its next write.
 */
export class Channel {
  assignment: Assignment | undefined;
  ending: Ending | undefined;

  readonly #socket: WebSocket;
  readonly #errand: Errand;
  #flow: { inflow: Inflow; outflow: Outflow } | undefined;
  #head: Head | undefined;
  #chunks: Uint8Array[] = [];
  #wake: (() => void) | undefined;

  constructor(socket: WebSocket, errand: Errand) {
    this.#socket = socket;
    this.#errand = errand;
    listenOn(
      socket,
      (message) => this.#receive(message),
      () => this.close({ reason: 'pool_lost' }),
    );
    errand.signal.addEventListener('abort', this.cancel);
    if (errand.signal.aborted) this.cancel();
  }

  readonly cancel = (): void => {
    this.#chunks = [];
    this.close({ reason: 'cancelled' });
  };

  /** What has already arrived can still be read. Only the first ending counts. */
  close(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    this.#flow?.outflow.close();
    this.#errand.signal.removeEventListener('abort', this.cancel);
    closeSocket(this.#socket);
    this.#wake?.();
  }

  /** A tunnelled reply's status and headers, or the ending that came instead. */
  async head(): Promise<Head | Ending> {
    for (;;) {
      const result = this.#head ?? this.ending;
      if (result) return result;
      await this.#change();
    }
  }

  /** All the bytes that have arrived, or else the ending. The runner gets credit only for what is read. */
  async read(): Promise<Uint8Array[] | Ending> {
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
        this.close({ reason: frame.reason });
    }
    this.#wake?.();
  }

  #begin(assignment: Assignment): void {
    const send = (message: string | Uint8Array): void => sendIfOpen(this.#socket, message);
    this.assignment = assignment;
    this.#flow = { inflow: new Inflow(assignment.stream, send), outflow: new Outflow(assignment.stream, send) };
    const { body } = this.#errand;
    send(JSON.stringify(this.#errand.opening(assignment, sizeOf(body))));
    for (const part of body) this.#flow.outflow.write(part);
  }
}
