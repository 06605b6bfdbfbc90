import type { Target } from '../catalog/route.ts';
import { GatewayError } from '../errors.ts';
import type { JsonDocument } from '../json/document.ts';
import { isDrained } from '../ledger/client.ts';
import { conversationHash, draw } from './affinity.ts';
import { isSkipped } from './health.ts';

/**
 * The targets to try, best first: by priority, then by a weighted draw that is fixed for each conversation
 * (rendezvous hashing, so losing a target moves only its own conversations). Failing targets come last of all.
 */
export function orderTargets<T extends Target>(
  route: { name: string; targets: readonly T[] },
  body: JsonDocument | null,
): T[] {
  const targets = route.targets.filter(({ providerName }) => !isDrained(providerName));
  if (targets.length === 0) {
    const message = `Every provider of the model "${route.name}" is drained for maintenance.`;
    throw new GatewayError('overloaded', message, { headers: { 'retry-after': '10' } });
  }
  if (targets.length === 1) return targets;
  const conversation = (body ? conversationHash(body) : undefined) ?? (Math.random() * 2 ** 32) | 0;
  return targets
    .map((target) => ({
      target,
      skipped: Number(isSkipped(target)),
      arrival: -Math.log(draw(conversation, `${target.providerName}/${target.servedModel}`)) / target.weight,
    }))
    .sort((a, b) => a.skipped - b.skipped || a.target.priority - b.target.priority || a.arrival - b.arrival)
    .map(({ target }) => target);
}
