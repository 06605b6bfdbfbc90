import type { Priority } from '../../protocol/admin/keys.ts';
import type { Backend } from '../backends/backend.ts';
import type { Sickness } from '../capacity/outages.ts';
import { type SlotAnswer, SlotClaim } from '../capacity/slot-claim.ts';
import type { Target } from '../catalog/route.ts';
import { GatewayError, overloaded } from '../errors.ts';
import { knownDrains, updateDrains, updateHealth } from '../ledger/notices.ts';
import { requestTimeMs } from '../ledger/request-id.ts';
import { noRunner } from '../runners/channel.ts';
import type { Exchange } from './exchange.ts';
import type { Plan } from './plan.ts';

const RANKS: Record<Priority, number> = { high: 0, normal: 1, low: 2 };

export type Candidate = { readonly target: Target } & ReturnType<Backend['needsOf']>;

export interface Slot {
  readonly target: Target;
  release(): void;
}

/** A target that the request cannot get to, and why. */
export interface Miss {
  readonly target: Target;
  readonly error: GatewayError;
}

function missesOf(answer: Exclude<SlotAnswer, { type: 'granted' }>, plan: Plan, targets: Target[]): Miss[] {
  if (answer.type === 'closed') {
    // The others are down or drained, which the plan can see for itself once it has this news.
    updateHealth(answer.health);
    updateDrains(answer.drains);
    return targets
      .filter((_, choice) => answer.withoutRunner.includes(choice))
      .map((target) => ({ target, error: noRunner(target.providerName, target.servedModel) }));
  }
  const error = overloaded(
    answer.type === 'full'
      ? `Too many requests are waiting for the model "${plan.modelName}". Try again in a moment.`
      : `The line for the model "${plan.modelName}" cannot be reached just now. Try again in a moment.`,
  );
  return targets.map((target) => ({ target, error }));
}

/**
 * Waits for the first slot to come free on any of these targets. With no slot, it gives those of them that are
 * not worth waiting for again. Throws only if the request is aborted.
 */
export async function waitForSlot(
  exchange: Exchange,
  plan: Plan,
  candidates: readonly Candidate[],
  { tolerates, timeoutS }: { tolerates: Sickness; timeoutS: number },
): Promise<Slot | Miss[]> {
  const { caller, record } = exchange;
  const targets = candidates.map(({ target }) => target);
  let waitingSinceMs: number | undefined;
  const claim = new SlotClaim(exchange, {
    claim: {
      key: caller.name,
      rank: RANKS[caller.priority ?? 'normal'],
      arrivedMs: requestTimeMs(record.id),
      path: exchange.call.endpoint.path,
      choices: candidates.map(({ target, slots }) => ({
        provider: target.providerName,
        model: target.servedModel,
        slots,
      })),
      tolerates,
      catalogVersion: exchange.routes.version,
      drains: knownDrains(),
    },
    // A run that has been through the Queue once does not go again.
    tickets: candidates.map(({ target, ticket }) =>
      ticket && ticket !== record.run_id ? { run_id: ticket, provider: target.providerName } : undefined,
    ),
    onWaiting(choice) {
      waitingSinceMs ??= Date.now();
      exchange.deadline.listenForCaller();
      exchange.moveTo(targets[choice] as Target, true);
    },
  });
  const release = (): void => claim.release();
  exchange.defer(release);

  const wait = exchange.deadline.begin();
  wait.limit(timeoutS, () => {
    const message = `The provider "${record.provider}" had no free slot for ${timeoutS} s (queue_timeout_s).`;
    return new GatewayError('queue_timeout', message);
  });
  exchange.isInLine = true;
  try {
    const answer = await wait.race(claim.answer);
    if (answer.type === 'granted') return { target: targets[answer.choice] as Target, release };
    release();
    return missesOf(answer, plan, targets);
  } catch (error) {
    release();
    if (exchange.deadline.abortedBy) throw error;
    return targets.map((target) => ({ target, error: error as GatewayError }));
  } finally {
    wait.lift();
    exchange.isInLine = false;
    record.timing.queue_ms += Date.now() - (waitingSinceMs ?? Date.now());
  }
}
