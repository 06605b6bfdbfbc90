import type { Env } from '../env.ts';

let id: DurableObjectId | undefined;

/** A stub belongs to one request, and is broken by any exception, so each call makes its own. */
export function gate(env: Env): ReturnType<Env['PROVIDER_GATE']['get']> {
  // No provider can have this name, so it is none of the objects that earlier versions kept for each provider.
  id ??= env.PROVIDER_GATE.idFromName('(all)');
  return env.PROVIDER_GATE.get(id);
}

export function logGateUnavailable(error: unknown): void {
  console.error(JSON.stringify({ event: 'gate_unavailable', error: `${error}` }));
}
