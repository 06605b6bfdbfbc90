import { isDeepStrictEqual } from 'node:util';
import { defaultsOf } from './defaults.ts';
import type { Deployment } from './deployment.ts';
import { priceOf } from './price.ts';
import type { Providers } from './providers.ts';
import { reasonFor } from './reasons.ts';
import type { Service } from './server.ts';

/** A deployment that is imported. */
export type Member = Deployment & Service;

/** LiteLLM spreads a group's load by weight, and where there is none by rpm, then tpm. */
function weightsOf(members: Member[]): (number | undefined)[] {
  const have = (key: string): boolean[] => members.map(({ params }) => params.keys().includes(key));
  if (have('weight').includes(true)) return members.map(({ params }) => params.number('weight'));
  const key = members.length > 1 && ['rpm', 'tpm'].find((candidate) => !have(candidate).includes(false));
  return members.map(({ params }) => {
    if (!key) return undefined;
    const weight = params.number(key);
    params.omit(key, `kept as the target's weight but not as a limit; ${reasonFor(key)}`);
    return weight;
  });
}

/** A deployment with no order, or with a weight of 0, is a last resort. */
function prioritiesOf(members: Member[], weights: (number | undefined)[]): number[] {
  const orders = members.map(({ params }, index) => {
    const order = params.number('order') ?? Number.MAX_VALUE;
    return weights[index] === 0 ? Infinity : order;
  });
  const ranks = [...new Set(orders)].sort((a, b) => a - b);
  return orders.map((order) => ranks.indexOf(order));
}

/** The least, since a caller cannot choose among a model's targets. */
function contextLengthOf(members: Member[]): number | undefined {
  const lengths = members.flatMap(({ params, info, server }) => [
    info.number('max_input_tokens'),
    params.number('max_input_tokens'),
    server.type === 'runner' ? server.backend.options?.num_ctx : undefined,
  ]);
  const known = lengths.map(Number).filter((length) => length >= 1);
  return known.length ? Math.floor(Math.min(...known)) : undefined;
}

/** The table of a model. What all its deployments agree on is the model's, and the rest each target's own. */
export function modelFields(members: Member[], providers: Providers): { targets: object[]; shared: object } {
  const weights = weightsOf(members);
  const priorities = prioritiesOf(members, weights);
  const settings = members.map((member) => ({
    defaults: defaultsOf(member.fields),
    think: member.fields.think,
    price: priceOf(member),
  }));
  const isShared = ([key, value]: [string, unknown]): boolean =>
    // A later choice keeps its price, so that it is not taken for one that inherited the first choice's.
    !(key === 'price' && priorities.some(Boolean)) &&
    settings.every((other) => isDeepStrictEqual(other[key as keyof typeof other], value));
  const targets = members.map((member, index) => ({
    ...providers.place(member, member.server),
    weight: weights[index] || undefined,
    priority: priorities[index] || undefined,
    ...Object.fromEntries(Object.entries(settings[index] ?? {}).filter((setting) => !isShared(setting))),
  }));
  const shared = Object.fromEntries(Object.entries(settings[0] ?? {}).filter(isShared));
  return { targets, shared: { ...shared, context_length: contextLengthOf(members) } };
}
