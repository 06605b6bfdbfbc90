import type { OpenAiProvider } from '../../protocol/catalog.ts';
import type { Target } from '../catalog/route.ts';
import { GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import { SLOT_LEASE_MS } from './gate.ts';
import { isSkipped } from './health.ts';
import type { Turn } from './line.ts';

type Candidate = Target<OpenAiProvider>;

export interface Slot {
  target: Candidate;
  release(): void;
}

async function ask(exchange: Exchange, target: Candidate, waitMs: number): Promise<Slot | Exclude<Turn, 'granted'>> {
  const limit = target.provider.max_concurrency;
  if (!limit) return { target, release() {} };
  const { env, ctx, record, caller } = exchange;
  // One provider may be two of a model's targets, and the first slot's release must not free the second.
  const id = `${record.id}/${record.attempts.length}`;
  const newStub = (): ReturnType<typeof env.PROVIDER_GATE.getByName> =>
    env.PROVIDER_GATE.getByName(target.providerName);
  // Calls on one stub arrive in order, so a release cannot overtake the request that it withdraws.
  const gate = newStub();
  let renewal: ReturnType<typeof setInterval> | null = null;
  let held = true;
  const release = (): void => {
    if (!held) return;
    held = false;
    clearInterval(renewal);
    // A stub that has failed stays broken. If a new one fails too, the lease expires.
    ctx.waitUntil(
      gate
        .release(id)
        .catch(() => newStub().release(id))
        .catch(() => {}),
    );
  };
  exchange.defer(release);

  const asked = gate.acquire(id, caller.name, limit, waitMs).catch((): Turn => 'full');
  const turn = await exchange.unlessAborted(asked);
  held = turn === 'granted';
  if (turn !== 'granted') return turn;
  renewal = setInterval(
    () =>
      void newStub()
        .renew(id)
        .catch(() => {}),
    SLOT_LEASE_MS / 3,
  );
  return { target, release };
}

/**
 * Removes from `candidates` the one to try next, with a slot on it. A free slot on an equal target beats waiting for
 * the preferred one. Undefined means that its line is full.
 */
export async function takeSlot(exchange: Exchange, candidates: Candidate[]): Promise<Slot | undefined> {
  const preferred = candidates[0] as Candidate;
  const equals = candidates.filter(
    (other) => other.priority === preferred.priority && isSkipped(other) === isSkipped(preferred),
  );
  for (const target of equals.length > 1 ? equals : []) {
    const slot = await ask(exchange, target, 0);
    if (typeof slot === 'string') continue;
    candidates.splice(candidates.indexOf(target), 1);
    return slot;
  }

  candidates.shift();
  const waitS = preferred.provider.queue_timeout_s;
  const joinedMs = Date.now();
  const slot = await ask(exchange, preferred, waitS * 1000).finally(() => {
    exchange.record.timing.queue_ms += Date.now() - joinedMs;
  });
  if (slot === 'timed_out') {
    throw new GatewayError(
      'queue_timeout',
      `The provider "${preferred.providerName}" had no free slot for ${waitS} s.`,
    );
  }
  return typeof slot === 'string' ? undefined : slot;
}
