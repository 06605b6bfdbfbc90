// What this isolate has seen of each target. Isolates learn apart, at the cost of one failed-over attempt each.
import type { Target } from '../catalog/route.ts';

const FIRST_SKIP_MS = 1000;
const LONGEST_SKIP_MS = 8000;

const failing = new WeakMap<Target, { skipMs: number; untilMs: number }>();

export function isSkipped(target: Target): boolean {
  return (failing.get(target)?.untilMs ?? 0) > Date.now();
}

/** Once a target's wait is over, one request tries it, and the others go on skipping it meanwhile. */
export function noteAttempt(target: Target): void {
  const state = failing.get(target);
  if (!state || state.untilMs > Date.now()) return;
  state.skipMs = Math.min(state.skipMs * 2, LONGEST_SKIP_MS);
  state.untilMs = Date.now() + state.skipMs;
}

export function noteFailure(target: Target): void {
  const skipMs = failing.get(target)?.skipMs ?? FIRST_SKIP_MS;
  failing.set(target, { skipMs, untilMs: Date.now() + skipMs });
}

export function noteSuccess(target: Target): void {
  failing.delete(target);
}
