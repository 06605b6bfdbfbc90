/**
 * A backend's `concurrency`. Each pool counts slots too, but knows nothing of the runs that another provider's pool
 * has sent, nor of those still stopping after a lost connection.
 */
export class Slots {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Waits its turn. False if `signal` aborted first; otherwise `give` must follow. */
  async take(signal: AbortSignal): Promise<boolean> {
    if (signal.aborted) return false;
    if (this.#free > 0) {
      this.#free--;
      return true;
    }
    return new Promise((resolve) => {
      const grant = (): void => resolve(true);
      this.#waiting.add(grant);
      signal.addEventListener('abort', () => this.#waiting.delete(grant) && resolve(false));
    });
  }

  give(): void {
    const [grant] = this.#waiting;
    if (grant) {
      this.#waiting.delete(grant);
      grant();
    } else this.#free++;
  }
}
