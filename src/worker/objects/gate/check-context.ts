import type { OpenAiProvider } from '../../../protocol/catalog.ts';
import type { Failure, Health } from '../../capacity/health.ts';
import type { Env } from '../../env.ts';
import type { RunnerCapacities } from './runner-capacities.ts';

/** What probes and test calls need of the gate. */
export interface CheckContext {
  readonly env: Env;
  readonly health: Health;
  readonly runners: RunnerCapacities;
  isDrained(provider: string): boolean;
  /** Runs a test call within the provider's `max_concurrency`. Undefined if no slot came free in `waitMs`. */
  withSlot<T>(test: Failure, provider: OpenAiProvider, waitMs: number, work: () => Promise<T>): Promise<T | undefined>;
  /** Call after each change to `health`. */
  changed(): void;
}
