import type { BackendOffer, Offer } from '../../protocol/runner-frames.ts';
import { WINDOW_BYTES } from '../../protocol/runner-socket.ts';
import { MIB } from '../bytes.ts';

export const MAX_WAITING_CLAIMS = 1000;
export const MAX_PLACED_CLAIMS = 4000;
/** The most that can pile up in the pool when every runner's link stalls during an upload. */
export const MAX_IN_TRANSIT_BYTES = 64 * MIB;

/** A request for a runner. It holds nothing of the prompt. */
export interface Claim {
  /** null asks for the provider's tunnel. */
  readonly backend: string | null;
  readonly bodyBytes: number;
  /** The run id on the Queue ticket that this claim waits for, if it waits for one. */
  readonly ticket?: string;
  /** Its runner was lost, so it has waited its turn already. */
  readonly again?: boolean;
}

export type Refusal = 'no_runner' | 'overloaded';

export interface Placement<Runner> {
  readonly runner: Runner;
  readonly backend: BackendOffer | null;
}

interface Standing {
  offer: Offer;
  byName: Map<string, BackendOffer>;
  draining: boolean;
  /** By backend name; null counts the tunnel. */
  busy: Map<string | null, number>;
}

const inTransit = (claim: Claim): number => Math.min(claim.bodyBytes, WINDOW_BYTES);

/** Decides which runner takes which claim. It does no I/O and reads no clock. */
export class Scheduler<Runner, C extends Claim> {
  readonly #runners = new Map<Runner, Standing>();
  readonly #placed = new Map<C, Placement<Runner>>();
  readonly #awaitingTicket = new Set<string>();
  #line: C[] = [];
  #inTransitBytes = 0;

  get idle(): boolean {
    return this.#line.length === 0 && this.#placed.size === 0;
  }

  offer(runner: Runner, offer: Offer): void {
    const byName = new Map<string, BackendOffer>();
    for (const backend of offer.backends) byName.set(backend.alias ?? backend.name, backend).set(backend.name, backend);
    this.#runners.set(runner, { draining: false, busy: new Map(), ...this.#runners.get(runner), offer, byName });
  }

  drain(runner: Runner): void {
    const standing = this.#runners.get(runner);
    if (standing) standing.draining = true;
  }

  /** Forgets a runner, and returns the claims that it held. */
  leave(runner: Runner): C[] {
    const lost = [...this.#placed].filter(([, placement]) => placement.runner === runner).map(([claim]) => claim);
    for (const claim of lost) this.release(claim);
    this.#runners.delete(runner);
    return lost;
  }

  busy(runner: Runner, backend: string): number {
    return this.#runners.get(runner)?.busy.get(backend) ?? 0;
  }

  /** The draining runners that have finished all their work. */
  drained(): Runner[] {
    return [...this.#runners].filter(([, { draining, busy }]) => draining && busy.size === 0).map(([runner]) => runner);
  }

  admit(claim: C): Refusal | undefined {
    if (this.#choose(claim.backend) === 'nobody') return 'no_runner';
    if (
      this.#line.length >= MAX_WAITING_CLAIMS ||
      this.#placed.size >= MAX_PLACED_CLAIMS ||
      this.#inTransitBytes + inTransit(claim) > MAX_IN_TRANSIT_BYTES
    ) {
      return 'overloaded';
    }
    this.#inTransitBytes += inTransit(claim);
    if (claim.ticket) this.#awaitingTicket.add(claim.ticket);
    if (claim.again) this.#line.unshift(claim);
    else this.#line.push(claim);
    return undefined;
  }

  /** A repeated ticket, or one whose caller has gone, does nothing. */
  ticket(runId: string): void {
    this.#awaitingTicket.delete(runId);
  }

  /** Takes a claim out of the line, or frees its slot. */
  release(claim: C): void {
    const placement = this.#placed.get(claim);
    if (placement) {
      this.#placed.delete(claim);
      this.#count(placement, -1);
    } else {
      const index = this.#line.indexOf(claim);
      if (index < 0) return;
      this.#line.splice(index, 1);
      if (claim.ticket) this.#awaitingTicket.delete(claim.ticket);
    }
    this.#inTransitBytes -= inTransit(claim);
  }

  /** Gives free slots to the oldest claims, and lets go of those that no runner is left to serve. */
  advance(): { placed: [C, Placement<Runner>][]; stranded: C[] } {
    const placed: [C, Placement<Runner>][] = [];
    const stranded: C[] = [];
    const full = new Set<string | null>();
    for (const claim of this.#line) {
      if (full.has(claim.backend)) continue;
      const choice = this.#choose(claim.backend);
      if (choice === 'nobody') stranded.push(claim);
      else if (choice === 'full') full.add(claim.backend);
      else if (!claim.ticket || !this.#awaitingTicket.has(claim.ticket)) {
        this.#placed.set(claim, choice);
        this.#count(choice, 1);
        placed.push([claim, choice]);
      }
    }
    if (placed.length) this.#line = this.#line.filter((claim) => !this.#placed.has(claim));
    for (const claim of stranded) this.release(claim);
    return { placed, stranded };
  }

  /** The least loaded runner that has room. */
  #choose(name: string | null): Placement<Runner> | 'full' | 'nobody' {
    let choice: Placement<Runner> | 'full' | 'nobody' = 'nobody';
    let lowestLoad = 1;
    for (const [runner, { offer, byName, draining, busy }] of this.#runners) {
      const backend = name === null ? null : byName.get(name);
      if (draining || backend === undefined || (backend === null && !offer.tunnel)) continue;
      const load = (busy.get(backend?.name ?? null) ?? 0) / (backend?.slots ?? Number.MAX_SAFE_INTEGER);
      if (load < lowestLoad) {
        lowestLoad = load;
        choice = { runner, backend };
      } else if (choice === 'nobody') choice = 'full';
    }
    return choice;
  }

  #count({ runner, backend }: Placement<Runner>, change: 1 | -1): void {
    const busy = this.#runners.get(runner)?.busy;
    const key = backend?.name ?? null;
    const count = (busy?.get(key) ?? 0) + change;
    if (count > 0) busy?.set(key, count);
    else busy?.delete(key);
  }
}
