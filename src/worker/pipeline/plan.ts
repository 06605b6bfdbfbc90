import type { Envelope } from '../apis/envelope/envelope.ts';
import { awaitsVerdict } from '../capacity/health-reports.ts';
import { type Outage, outageOf, type Service } from '../capacity/outages.ts';
import type { Target } from '../catalog/route.ts';
import { mayUse, modelNotFound } from '../catalog/routes.ts';
import { GatewayError } from '../errors.ts';
import { authenticateNow } from '../ledger/authenticate.ts';
import { isCapturing, knownDrains, knownHealth } from '../ledger/notices.ts';
import type { Caller } from '../ledger/types.ts';
import { RawCapture } from '../observe/capture.ts';
import { inOrder } from './affinity.ts';
import type { Exchange } from './exchange.ts';
import { holderOfReferences, holderOfResponse } from './stored.ts';

/** Targets of one model and priority, any of which would do for the next attempt. */
export interface Equals {
  /** Best first. Those that are down or drained come last, in case they return while the request waits. */
  readonly targets: readonly [Target, ...Target[]];
  /** Even the best is down, and nothing healthy is left. */
  readonly lastResort: boolean;
}

/** Where a request may yet be served: the model's targets, and then those of each fallback. */
export class Plan {
  /** The catalog name of the model that was asked for. */
  readonly modelName: string;
  /** There is more than one target, so nobody need wait for a frozen one. */
  readonly isPool: boolean;
  readonly #path: string;
  readonly #heedsDrains: boolean;
  #remaining: readonly Target[];

  constructor({ call, caller }: Exchange, modelName: string, targets: readonly Target[]) {
    this.modelName = modelName;
    this.#path = call.endpoint.path;
    // No other provider could answer a call on a stored response.
    this.#heedsDrains = !call.stored;
    this.#remaining = targets;
    this.isPool = targets.length > 1 && this.remainingFor(caller).length > 1;
  }

  /** Asked anew at each step, because the ledger's verdict may bring a change to the key. */
  remainingFor(caller: Caller): Target[] {
    return this.#remaining.filter((target) => this.#isAllowed(caller, target));
  }

  /** The ledger checks the model that was asked for. */
  #isAllowed(caller: Caller, { modelName, price }: Target): boolean {
    return (modelName === this.modelName || mayUse(caller, modelName)) && (price !== undefined || !caller.needsPrice);
  }

  next(caller: Caller): Equals | undefined {
    const remaining = this.remainingFor(caller);
    const open = remaining.filter((target) => this.mayTry(caller, target));
    const best = open.find((target) => !this.outageOf(target)) ?? open[0];
    if (!best) return undefined;
    const lastResort = this.outageOf(best) !== undefined;
    if (remaining.length === 1) return { targets: [best], lastResort };
    const doubt = (target: Target): number => {
      if (!open.includes(target)) return 3;
      return this.outageOf(target) ? 2 : Number(awaitsVerdict(this.serviceOf(target)));
    };
    const targets = remaining
      .filter(({ modelName, priority }) => modelName === best.modelName && priority === best.priority)
      .sort((a, b) => doubt(a) - doubt(b));
    return { targets: targets as [Target, ...Target[]], lastResort };
  }

  /** A target that is only down may be tried when nothing else is left, since a call to it fails at once. */
  mayTry(caller: Caller, target: Target): boolean {
    return this.#isAllowed(caller, target) && !this.#isDrained(target) && !this.isGivenUp(target);
  }

  isGivenUp(target: Target): boolean {
    return this.isPool && this.outageOf(target)?.frozen === true;
  }

  keepOnly(matches: (target: Target) => boolean): void {
    this.#remaining = this.#remaining.filter(matches);
  }

  serviceOf({ providerName, servedModel }: Target): Service {
    return { provider: providerName, model: servedModel, path: this.#path };
  }

  outageOf(target: Target): Outage | undefined {
    const health = knownHealth();
    return health.outages.length > 0 ? outageOf(health, this.serviceOf(target)) : undefined;
  }

  /** Why none of the targets that remain could be tried, if any remain. */
  whyStuck(caller: Caller): GatewayError | undefined {
    const remaining = this.remainingFor(caller);
    const frozen = remaining.find((target) => !this.#isDrained(target));
    if (frozen) return stoppedAnswering(frozen);
    if (remaining.length === 0) return undefined;
    const message = `Every provider of the model "${this.modelName}" is drained for maintenance.`;
    return new GatewayError('overloaded', message, { headers: { 'retry-after': '10' } });
  }

  #isDrained({ providerName }: Target): boolean {
    return this.#heedsDrains && knownDrains().drained.includes(providerName);
  }
}

export function stoppedAnswering({ providerName }: Target): GatewayError {
  return new GatewayError('provider_unreachable', `The provider "${providerName}" has stopped answering.`);
}

async function planForBody(exchange: Exchange, envelope: Envelope): Promise<Plan> {
  const { call, record, routes } = exchange;
  const route = routes.resolve(envelope.model);
  record.model = route?.name ?? exchange.notes.label(envelope.model);
  // The isolate's copy of the key may be from before the model was granted.
  if (route && !mayUse(exchange.caller, route.name)) exchange.caller = await authenticateNow(exchange, call.headers);
  if (!route || !mayUse(exchange.caller, route.name)) throw modelNotFound(envelope.model);
  if (isCapturing(exchange.caller.name, route.name)) exchange.capture = new RawCapture(envelope.bytes);

  const holder = call.endpoint.path.startsWith('responses') && (await holderOfReferences(exchange, route, envelope));
  return new Plan(exchange, route.name, holder ? [holder] : inOrder(route.withFallbacks, envelope.json));
}

async function planForStored(exchange: Exchange, id: string): Promise<Plan> {
  const holder = await holderOfResponse(exchange, id);
  exchange.record.model = holder.modelName;
  return new Plan(exchange, holder.modelName, [holder]);
}

/** `model` alone picks the route, unless the request names something that one provider stores. */
export async function planFor(exchange: Exchange, envelope: Envelope | null): Promise<Plan> {
  const plan = await (envelope
    ? planForBody(exchange, envelope)
    : planForStored(exchange, exchange.call.stored?.id ?? ''));
  exchange.plan = plan;
  return plan;
}
