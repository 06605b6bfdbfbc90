import type { Fault } from '../protocol/runner-frames.ts';

export type Ping = (timeoutMs: number) => Promise<Fault | undefined>;

const PING_TIMEOUT_MS = 3000;

/** Whether a server on this machine answers, by its latest ping. */
export class Reachability {
  fault: Fault | undefined;

  readonly #ping: Ping | undefined;
  #pings = 0;
  #newestPing = 0;

  constructor(ping: Ping | undefined) {
    this.#ping = ping;
  }

  /** Says whether `fault` has changed. */
  async check(timeoutMs = PING_TIMEOUT_MS): Promise<boolean> {
    const number = ++this.#pings;
    const fault = await this.#ping?.(timeoutMs);
    // Pings overlap, and one that hung must not overwrite what a later one found.
    if (number < this.#newestPing) return false;
    this.#newestPing = number;
    const isNews = fault?.cause !== this.fault?.cause;
    this.fault = fault;
    return isNews;
  }
}
