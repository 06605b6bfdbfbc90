import type { Model, Policy, Price, Provider } from '../../protocol/catalog.ts';

/** One place where a model is served, with everything that an attempt there needs. */
export interface Target<P extends Provider = Provider> {
  /** The catalog name of the model that lists it. */
  readonly modelName: string;
  readonly providerName: string;
  readonly provider: P;
  readonly servedModel: string;
  readonly weight: number;
  readonly priority: number;
  readonly price: Price | undefined;
  /** The model's own object, unless the target sets some policy of its own. */
  readonly policy: Policy;
  readonly echo: Model['echo'];
}

export interface Route {
  /** The catalog name, whichever alias was asked for. */
  readonly name: string;
  readonly model: Model;
  readonly targets: readonly Target[];
  /** Those, and then the targets of each fallback. */
  readonly withFallbacks: readonly Target[];
}

export function isReachedByRunner(provider: Provider): boolean {
  return provider.type === 'runner' || provider.via !== undefined;
}
