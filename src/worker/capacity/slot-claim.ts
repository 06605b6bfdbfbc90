import type { Scope } from '../env.ts';
import { closeSocket, listenOn, requestSocket } from '../sockets.ts';
import { within } from '../timeout.ts';
import { gate, logGateUnavailable } from './stub.ts';
import { sendTicket, type Ticket } from './tickets.ts';
import type { Claim, GateFrame } from './wire.ts';

/** A slot stands idle while its run waits for a ticket, so one that is late or lost is not waited for. */
const TICKET_WAIT_MS = 250;
/** After a restart of the gate, those who hold slots say so at once, and those in line give them time to. */
const REJOIN_PAUSE_MS = 250;
const MAX_FAILED_CONNECTIONS = 5;

export type SlotAnswer = Extract<GateFrame, { type: 'granted' | 'full' | 'closed' }> | { type: 'unreachable' };

interface SlotRequest {
  readonly claim: Omit<Claim, 'ticket' | 'held'>;
  /** For each choice whose runs go through the Queue. */
  readonly tickets: readonly (Ticket | undefined)[];
  /** The request has to wait, and this is now its best choice. */
  onWaiting(choice: number): void;
}

/** A request's place in the gate's line, and then its slot. Both last until `release`, through restarts of the gate. */
export class SlotClaim {
  readonly answer: Promise<SlotAnswer>;

  readonly #scope: Scope;
  readonly #request: SlotRequest;
  readonly #answer: (answer: SlotAnswer) => void;
  readonly #ticket: Ticket | undefined;
  #ticketWait: Promise<unknown> | undefined;
  #ticketArrived: (() => void) | undefined;
  #socket: WebSocket | undefined;
  #held: number | undefined;
  #released = false;
  #failedConnections = 0;

  constructor(scope: Scope, request: SlotRequest) {
    const { promise, resolve } = Promise.withResolvers<SlotAnswer>();
    this.answer = promise;
    this.#answer = resolve;
    this.#scope = scope;
    this.#request = request;
    this.#ticket = request.tickets.find((ticket) => ticket !== undefined);
    void this.#connect();
  }

  release(): void {
    this.#released = true;
    this.#ticketArrived?.();
    if (this.#socket) closeSocket(this.#socket);
  }

  async #connect(): Promise<void> {
    const claim: Claim = { ...this.#request.claim, ticket: this.#ticket?.run_id, held: this.#held };
    const socket = await requestSocket(gate(this.#scope.env), claim).then(
      ({ webSocket }) => webSocket,
      logGateUnavailable,
    );
    if (!socket) {
      if (++this.#failedConnections < MAX_FAILED_CONNECTIONS) return this.#reconnect();
      return this.#answer({ type: 'unreachable' });
    }
    this.#failedConnections = 0;
    this.#socket = socket;
    const onClose = (): void => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      void this.#reconnect();
    };
    listenOn(socket, (message) => void this.#receive(JSON.parse(message as string)), onClose);
    if (this.#released) closeSocket(socket);
  }

  async #reconnect(): Promise<void> {
    if (this.#released) return;
    const pauses = this.#failedConnections + (this.#held === undefined ? 1 : 0);
    if (pauses > 0) await scheduler.wait(pauses * REJOIN_PAUSE_MS);
    if (!this.#released) await this.#connect();
  }

  async #receive(frame: GateFrame): Promise<void> {
    if (this.#released) return;
    if (frame.type === 'ticket') return this.#ticketArrived?.();
    if (frame.type === 'waiting') {
      // The ticket travels while the request waits anyway.
      void this.#sendTicket(this.#ticket);
      return this.#request.onWaiting(frame.choice);
    }
    if (frame.type === 'granted') {
      this.#held = frame.choice;
      await this.#sendTicket(this.#request.tickets[frame.choice]);
    }
    this.#answer(frame);
  }

  /** Sends it once, and resolves when it has come through the Queue, or will not be waited for any longer. */
  #sendTicket(ticket: Ticket | undefined): Promise<unknown> | undefined {
    if (!ticket) return undefined;
    if (this.#ticketWait) return this.#ticketWait;
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#ticketArrived = resolve;
    this.#scope.ctx.waitUntil(sendTicket(this.#scope.env, ticket).then((isSent) => isSent || resolve()));
    this.#ticketWait = within(TICKET_WAIT_MS, promise);
    return this.#ticketWait;
  }
}
