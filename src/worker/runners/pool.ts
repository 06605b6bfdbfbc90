import { DurableObject } from 'cloudflare:workers';
import type { RunnerConnection } from '../../protocol/admin/runners.ts';
import type * as Frames from '../../protocol/runner-frames.ts';
import { CloseCode, MISSED_HEARTBEATS, PING, PONG } from '../../protocol/runner-socket.ts';
import type { Env } from '../env.ts';
import { type Claim, Scheduler } from './scheduler.ts';
import { closeSocket, listenOn, sendIfOpen } from './sockets.ts';

const SWEEP_INTERVAL_MS = 500;

/** What the pool itself tells the Worker. Everything else on a caller's socket is the runner's. */
export type PoolFrame =
  | { type: 'assigned'; stream: number; backend: string | null; side_effects: boolean }
  | { type: 'dropped'; reason: 'no_runner' | 'runner_lost' };

/** Who is opening a socket to the pool. */
export type Visitor = { role: 'runner'; tokenId: string } | { role: 'caller'; claim: Claim };

export type Presence = Omit<RunnerConnection, 'provider'> & { tokenId: string };

/** Stored under the socket's id, since an offer can outgrow a socket's attachment. */
interface RunnerState {
  protocol: string;
  offer: Frames.Offer;
  connectedAt: string;
  draining: boolean;
}

interface Call extends Claim {
  readonly caller: WebSocket;
  placed?: { runner: WebSocket; stream: number };
  cancelled?: true;
}

export function poolOf(env: Env, provider: string): DurableObjectStub<RunnerPool> {
  return env.RUNNER_POOL.getByName(provider);
}

/** Answers 101 with a socket, or 503 with the scheduler's refusal as its text. */
export function visitPool(env: Env, provider: string, visitor: Visitor): Promise<Response> {
  const url = `https://pool/?${new URLSearchParams({ visitor: JSON.stringify(visitor) })}`;
  return poolOf(env, provider).fetch(url, { headers: { upgrade: 'websocket' } });
}

/**
 * One provider's switchboard: it joins each caller's socket to a stream on a runner's, and passes frames between
 * them. The two ends do the flow control, so no body is held here. Runners' sockets hibernate; callers' do not,
 * so the line and the slots can live in memory.
 */
export class RunnerPool extends DurableObject<Env> {
  readonly #scheduler = new Scheduler<WebSocket, Call>();
  readonly #runners = new Map<WebSocket, RunnerState & { heardMs: number }>();
  readonly #streams = new Map<number, Call>();
  /** Starts anywhere, so that a late frame from before a restart cannot reach a new caller. */
  #lastStream = Math.floor(Math.random() * 2 ** 32);
  #sweepTimer: ReturnType<typeof setTimeout> | undefined;
  #frames!: typeof Frames;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair(PING, PONG));
    void ctx.blockConcurrencyWhile(async () => {
      this.#frames = await import('../../protocol/runner-frames.ts');
      this.#restore();
    });
  }

  override fetch(request: Request): Response {
    const visitor: Visitor = JSON.parse(new URL(request.url).searchParams.get('visitor') ?? '');
    const { 0: theirs, 1: ours } = new WebSocketPair();
    if (visitor.role === 'runner') {
      this.ctx.acceptWebSocket(ours, [visitor.tokenId]);
      ours.serializeAttachment(crypto.randomUUID());
    } else {
      if (this.#scheduler.idle) this.#sweep();
      const call: Call = { ...visitor.claim, caller: ours };
      const refusal = this.#scheduler.admit(call);
      if (refusal) return new Response(refusal, { status: 503 });
      listenOn(
        ours,
        (message) => call.placed && sendIfOpen(call.placed.runner, message),
        () => this.#callerLeft(call),
      );
      this.#advance();
    }
    return new Response(null, { status: 101, webSocket: theirs });
  }

  tickets(runIds: string[]): void {
    for (const runId of runIds) this.#scheduler.ticket(runId);
    this.#advance();
  }

  revoke(tokenId: string): void {
    for (const socket of this.ctx.getWebSockets(tokenId)) this.#remove(socket, CloseCode.revoked);
    this.#advance();
  }

  presence(): Presence[] {
    this.#sweep();
    return [...this.#runners].map(([socket, { offer, connectedAt, draining }]) => ({
      tokenId: this.ctx.getTags(socket)[0] ?? '',
      connected_at: connectedAt,
      version: offer.version,
      draining,
      tunnel: offer.tunnel,
      backends: offer.backends.map(({ name, alias, adapter, slots }) => ({
        name,
        alias,
        adapter,
        slots,
        busy: this.#scheduler.busy(socket, name),
      })),
    }));
  }

  override webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): void {
    const { decodeFrame, RunnerFrame } = this.#frames;
    const frame = decodeFrame(RunnerFrame, typeof message === 'string' ? message : new Uint8Array(message));
    const runner = this.#runners.get(socket);
    if (runner) runner.heardMs = Date.now();

    if (frame?.type === 'offer') {
      if (socket.readyState !== WebSocket.OPEN) return;
      const { connectedAt = new Date().toISOString(), draining = false } = runner ?? {};
      this.#save(socket, { protocol: this.#frames.RUNNER_PROTOCOL, offer: frame, connectedAt, draining });
      this.#tell(socket, { type: 'welcome' });
    } else if (!frame || !runner) {
      this.#remove(socket, CloseCode.badFrame);
    } else if (frame.type === 'drain') {
      this.#save(socket, { ...runner, draining: true });
    } else {
      const call = this.#streams.get(frame.stream);
      if (call?.placed?.runner !== socket) return;
      sendIfOpen(call.caller, message);
      if (frame.type !== 'end') return;
      this.#scheduler.release(call);
      this.#hangUp(call);
    }
    this.#advance();
  }

  override webSocketClose(socket: WebSocket): void {
    this.#remove(socket, 1000);
    this.#advance();
  }

  override webSocketError(socket: WebSocket): void {
    this.webSocketClose(socket);
  }

  /** After hibernation or a deploy, the sockets are still there and the memory is not. */
  #restore(): void {
    const stored = new Map(this.ctx.storage.kv.list<RunnerState>());
    for (const socket of this.ctx.getWebSockets()) {
      const id: string = socket.deserializeAttachment();
      const state = stored.get(id);
      if (state?.protocol === this.#frames.RUNNER_PROTOCOL) {
        stored.delete(id);
        this.#enlist(socket, state, Date.parse(state.connectedAt));
        this.#tell(socket, { type: 'reset' });
      } else if (state) closeSocket(socket, CloseCode.outdated);
    }
    for (const id of stored.keys()) this.ctx.storage.kv.delete(id);
  }

  #save(socket: WebSocket, state: RunnerState): void {
    this.ctx.storage.kv.put(socket.deserializeAttachment(), state);
    this.#enlist(socket, state, Date.now());
  }

  #enlist(socket: WebSocket, state: RunnerState, heardMs: number): void {
    this.#runners.set(socket, { ...state, heardMs });
    this.#scheduler.offer(socket, state.offer);
    if (state.draining) this.#scheduler.drain(socket);
  }

  #remove(socket: WebSocket, code: number): void {
    if (this.#runners.delete(socket)) this.ctx.storage.kv.delete(socket.deserializeAttachment());
    for (const call of this.#scheduler.leave(socket)) this.#hangUp(call, { type: 'dropped', reason: 'runner_lost' });
    closeSocket(socket, code);
  }

  #tell(runner: WebSocket, frame: Frames.GatewayFrame): void {
    sendIfOpen(runner, JSON.stringify(frame));
  }

  #hangUp(call: Call, frame?: PoolFrame): void {
    if (call.placed) this.#streams.delete(call.placed.stream);
    call.placed = undefined;
    if (frame) sendIfOpen(call.caller, JSON.stringify(frame));
    closeSocket(call.caller);
  }

  /** A slot stays taken until the runner's `end` says that the work has really stopped. */
  #callerLeft(call: Call): void {
    if (call.cancelled) return;
    call.cancelled = true;
    if (call.placed) this.#tell(call.placed.runner, { type: 'cancel', stream: call.placed.stream });
    else this.#scheduler.release(call);
  }

  /** Acts on the scheduler's decisions. Every change of state ends here. */
  #advance(): void {
    const { placed, stranded } = this.#scheduler.advance();
    for (const call of stranded) this.#hangUp(call, { type: 'dropped', reason: 'no_runner' });
    for (const [call, { runner, backend }] of placed) {
      this.#lastStream = (this.#lastStream + 1) >>> 0;
      const stream = this.#lastStream;
      call.placed = { runner, stream };
      this.#streams.set(stream, call);
      const frame: PoolFrame = {
        type: 'assigned',
        stream,
        backend: backend?.name ?? null,
        side_effects: backend?.side_effects ?? true,
      };
      sendIfOpen(call.caller, JSON.stringify(frame));
    }
    for (const runner of this.#scheduler.drained()) this.#remove(runner, CloseCode.drained);
    // The timer runs only while there is work, so an idle pool can hibernate.
    if (this.#scheduler.idle) return;
    this.#sweepTimer ??= setTimeout(() => {
      this.#sweepTimer = undefined;
      this.#sweep();
    }, SWEEP_INTERVAL_MS);
  }

  /** A runner that is frozen, or whose network has gone, raises no close event. */
  #sweep(): void {
    for (const [socket, { heardMs, offer }] of this.#runners) {
      const pingedMs = this.ctx.getWebSocketAutoResponseTimestamp(socket)?.getTime() ?? 0;
      const silentMs = Date.now() - Math.max(heardMs, pingedMs);
      if (silentMs > offer.heartbeat_s * 1000 * MISSED_HEARTBEATS) this.#remove(socket, CloseCode.silent);
    }
    this.#advance();
  }
}
