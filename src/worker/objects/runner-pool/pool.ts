import { DurableObject } from 'cloudflare:workers';
import type * as Frames from '../../../protocol/runner-frames.ts';
import { CloseCode, MISSED_HEARTBEATS, PING, PONG } from '../../../protocol/runner-socket.ts';
import { gate } from '../../capacity/stub.ts';
import type { Env } from '../../env.ts';
import type { PoolCapacity, PoolClient, PoolFrame, Presence, StreamRequest } from '../../runners/wire.ts';
import { closeSocket, greetingOf, listenOn, sendIfOpen } from '../../sockets.ts';
import { within } from '../../timeout.ts';
import { type Place, Placement } from './placement.ts';

const SWEEP_INTERVAL_MS = 500;
/** A runner has to give up on a backend soon enough for its answer to count. */
const RUNNER_SHARE_OF_PROBE = 0.75;

/** Stored under the socket's id, since an offer can outgrow a socket's attachment. */
interface StoredRunner {
  protocol: string;
  provider: string;
  offer: Frames.Offer;
  connectedAt: string;
  draining: boolean;
}

interface Runner extends StoredRunner {
  id: string;
  heardMs: number;
}

interface Attachment {
  id: string;
  provider: string;
}

const attachmentOf = (runner: WebSocket): Attachment => runner.deserializeAttachment();

interface Stream extends StreamRequest {
  readonly id: number;
  readonly caller: WebSocket;
}

/**
 * One provider's switchboard: it joins each caller's socket to a stream on a runner's, and passes frames between
 * them. The two ends do the flow control, so no body is held here. Runners' sockets hibernate; callers' do not,
 * so the streams can live in memory.
 */
export class RunnerPool extends DurableObject<Env> {
  readonly #placement = new Placement<WebSocket, Stream>();
  readonly #runners = new Map<WebSocket, Runner>();
  readonly #streams = new Map<number, { stream: Stream; place: Place<WebSocket>; cancelled?: true }>();
  /** Each is called when its runner answers a probe, or leaves. */
  readonly #probes = new Map<WebSocket, (() => void)[]>();
  /** Starts anywhere, so that a late frame from before a restart cannot reach a new caller. */
  #lastStream = Math.floor(Math.random() * 2 ** 32);
  #version = 0;
  #provider: string | undefined;
  #sweepTimer: ReturnType<typeof setTimeout> | undefined;
  #frames!: typeof Frames;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair(PING, PONG));
    void ctx.blockConcurrencyWhile(async () => {
      this.#frames = await import('../../../protocol/runner-frames.ts');
      this.#restore();
    });
  }

  override fetch(request: Request): Response {
    const { provider, client } = greetingOf<{ provider: string; client: PoolClient }>(request);
    const { 0: theirs, 1: ours } = new WebSocketPair();
    if (client.role === 'runner') {
      this.ctx.acceptWebSocket(ours, [client.tokenId]);
      ours.serializeAttachment({ id: crypto.randomUUID(), provider } satisfies Attachment);
    } else {
      const refusal = this.#open(client.request, ours);
      if (refusal) return new Response(refusal, { status: 503 });
    }
    return new Response(null, { status: 101, webSocket: theirs });
  }

  async revoke(tokenId: string): Promise<void> {
    await Promise.all(this.ctx.getWebSockets(tokenId).map((socket) => this.#remove(socket, CloseCode.revoked)));
  }

  presence(): Presence[] {
    this.#sweep();
    return [...this.#runners].map(([runner, { offer, connectedAt, draining }]) => ({
      tokenId: this.ctx.getTags(runner)[0] ?? '',
      connected_at: connectedAt,
      version: offer.version,
      draining,
      tunnel: offer.tunnel,
      backends: offer.backends.map((backend) => ({
        name: backend.name,
        alias: backend.alias,
        adapter: backend.adapter,
        slots: backend.slots,
        busy: this.#placement.busy(runner, backend.name),
        down: this.#placement.faultAt({ runner, backend })?.cause,
      })),
    }));
  }

  capacity(): PoolCapacity {
    this.#sweep();
    return this.#describe();
  }

  /** Has every runner check its backends. One that says nothing at all in that time gets no work until it does. */
  async probe(timeoutMs: number, retest: boolean): Promise<PoolCapacity> {
    this.#sweep();
    const startedMs = Date.now();
    const runners = [...this.#runners.keys()];
    const answers = runners.map((runner) => {
      this.#tell(runner, { type: 'probe', timeout_ms: timeoutMs * RUNNER_SHARE_OF_PROBE, retest });
      return new Promise<void>((answered) => this.#probes.set(runner, [...(this.#probes.get(runner) ?? []), answered]));
    });
    await within(timeoutMs, Promise.all(answers));
    for (const runner of runners) {
      if ((this.#runners.get(runner)?.heardMs ?? 0) < startedMs) this.#placement.mark(runner, 'silent', true);
    }
    for (const stream of this.#placement.stuck()) {
      this.#cancel(stream);
      this.#hangUp(stream, { type: 'dropped' });
    }
    return this.#describe();
  }

  test(name: string, kind: Frames.TestRequest['kind']): void {
    for (const { runner, backend } of this.#placement.offering(name)) {
      this.#tell(runner, { type: 'test', backend: backend?.name ?? name, kind });
    }
  }

  cancelTests(): void {
    for (const runner of this.#runners.keys()) this.#tell(runner, { type: 'cancel_tests' });
  }

  override async webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): Promise<void> {
    const { decodeFrame, RunnerFrame } = this.#frames;
    const frame = decodeFrame(RunnerFrame, typeof message === 'string' ? message : new Uint8Array(message));
    const runner = this.#runners.get(socket);
    if (runner) runner.heardMs = Date.now();
    if (this.#placement.mark(socket, 'silent', false)) void this.#tellGate();

    if (frame?.type === 'offer') {
      if (socket.readyState !== WebSocket.OPEN) return;
      const { connectedAt = new Date().toISOString(), draining = false } = runner ?? {};
      const { provider } = attachmentOf(socket);
      await this.#save(socket, {
        protocol: this.#frames.RUNNER_PROTOCOL,
        provider,
        offer: frame,
        connectedAt,
        draining,
      });
      this.#tell(socket, { type: 'welcome' });
    } else if (!frame || !runner) {
      await this.#remove(socket, CloseCode.badFrame);
    } else if (frame.type === 'drain') {
      await this.#save(socket, { ...runner, draining: true });
      this.#closeDrained();
    } else if (frame.type === 'probed') {
      this.#probeAnswered(socket);
    } else {
      const open = this.#streams.get(frame.stream);
      if (open?.place.runner !== socket) return;
      sendIfOpen(open.stream.caller, message);
      if (frame.type !== 'end') return;
      this.#streams.delete(frame.stream);
      this.#placement.release(open.stream);
      this.#hangUp(open.stream);
      if (this.#placement.isOutOfService(open.place)) void this.#tellGate();
      this.#closeDrained();
    }
  }

  override webSocketClose(socket: WebSocket): Promise<void> {
    return this.#remove(socket, 1000);
  }

  override webSocketError(socket: WebSocket): Promise<void> {
    return this.webSocketClose(socket);
  }

  #open(request: StreamRequest, caller: WebSocket): 'no_runner' | 'overloaded' | undefined {
    if (this.#placement.idle) this.#sweep();
    this.#lastStream = (this.#lastStream + 1) >>> 0;
    const stream = { ...request, id: this.#lastStream, caller };
    const avoid = request.avoid ? [...this.#runners].find(([, { id }]) => id === request.avoid)?.[0] : undefined;
    const place = this.#placement.place(stream, avoid);
    if (typeof place === 'string') return place;
    this.#streams.set(stream.id, { stream, place });
    listenOn(
      caller,
      (message) => this.#streams.has(stream.id) && sendIfOpen(place.runner, message),
      () => this.#cancel(stream),
    );
    const assignment: PoolFrame = {
      type: 'assigned',
      stream: stream.id,
      runner: this.#runners.get(place.runner)?.id ?? '',
      alone: !this.#placement.hasOtherRunner(stream, place.runner),
      backend: place.backend?.name ?? null,
      side_effects: place.backend?.side_effects ?? true,
    };
    caller.send(JSON.stringify(assignment));
    this.#keepSweeping();
    return undefined;
  }

  /** The stream stays open until the runner's `end` says that the work has really stopped. */
  #cancel(stream: Stream): void {
    const open = this.#streams.get(stream.id);
    if (!open || open.cancelled) return;
    open.cancelled = true;
    this.#placement.cancel(stream);
    this.#tell(open.place.runner, { type: 'cancel', stream: stream.id });
    if (this.#placement.isOutOfService(open.place)) void this.#tellGate();
  }

  #hangUp({ caller }: Stream, frame?: PoolFrame): void {
    if (frame) sendIfOpen(caller, JSON.stringify(frame));
    closeSocket(caller);
  }

  /** After hibernation or a deploy, the sockets are still there and the memory is not. */
  #restore(): void {
    const stored = new Map(this.ctx.storage.kv.list<StoredRunner>());
    for (const socket of this.ctx.getWebSockets()) {
      // A socket of protocol 1 has another kind of attachment.
      const { id }: Partial<Attachment> = attachmentOf(socket);
      const runner = id === undefined ? undefined : stored.get(id);
      if (id !== undefined && runner?.protocol === this.#frames.RUNNER_PROTOCOL) {
        stored.delete(id);
        this.#enlist(socket, runner, Date.parse(runner.connectedAt));
        this.#tell(socket, { type: 'reset' });
      } else if (runner || id === undefined) closeSocket(socket, CloseCode.outdated);
    }
    for (const id of stored.keys()) this.ctx.storage.kv.delete(id);
  }

  #save(socket: WebSocket, runner: StoredRunner): Promise<void> {
    this.ctx.storage.kv.put(attachmentOf(socket).id, runner);
    this.#enlist(socket, runner, Date.now());
    return this.#tellGate();
  }

  #enlist(socket: WebSocket, runner: StoredRunner, heardMs: number): void {
    this.#provider = runner.provider;
    this.#runners.set(socket, { ...runner, id: attachmentOf(socket).id, heardMs });
    this.#placement.offer(socket, runner.offer);
    this.#placement.mark(socket, 'draining', runner.draining);
  }

  async #remove(socket: WebSocket, code: number): Promise<void> {
    closeSocket(socket, code);
    if (!this.#runners.delete(socket)) return;
    this.ctx.storage.kv.delete(attachmentOf(socket).id);
    this.#probeAnswered(socket);
    for (const stream of this.#placement.leave(socket)) {
      this.#streams.delete(stream.id);
      this.#hangUp(stream, { type: 'dropped' });
    }
    await this.#tellGate();
  }

  #closeDrained(): void {
    for (const runner of this.#placement.drained()) void this.#remove(runner, CloseCode.drained);
  }

  #probeAnswered(runner: WebSocket): void {
    for (const answered of this.#probes.get(runner) ?? []) answered();
    this.#probes.delete(runner);
  }

  #tell(runner: WebSocket, frame: Frames.GatewayFrame): void {
    sendIfOpen(runner, JSON.stringify(frame));
  }

  #describe(): PoolCapacity {
    // Versions follow the clock, so that they go on rising after a restart.
    this.#version = Math.max(this.#version + 1, Date.now());
    return { version: this.#version, ...this.#placement.capacity() };
  }

  /** If this fails, the gate finds out for itself: it asks whenever what it knows is a few seconds old. */
  async #tellGate(): Promise<void> {
    if (!this.#provider) return;
    await gate(this.env)
      .capacityChanged(this.#provider, this.#describe())
      .catch(() => {});
  }

  /** The timer runs only while there is work, so an idle pool can hibernate. */
  #keepSweeping(): void {
    if (this.#placement.idle) return;
    this.#sweepTimer ??= setTimeout(() => {
      this.#sweepTimer = undefined;
      this.#sweep();
      this.#keepSweeping();
    }, SWEEP_INTERVAL_MS);
  }

  /** A runner that is frozen, or whose network has gone, raises no close event. */
  #sweep(): void {
    for (const [socket, { heardMs, offer }] of this.#runners) {
      const pingedMs = this.ctx.getWebSocketAutoResponseTimestamp(socket)?.getTime() ?? 0;
      const silentMs = Date.now() - Math.max(heardMs, pingedMs);
      if (silentMs > offer.heartbeat_s * 1000 * MISSED_HEARTBEATS) void this.#remove(socket, CloseCode.silent);
    }
  }
}
