import type { Model, OpenAiProvider, Provider, RunnerProvider } from '../../protocol/catalog.ts';

export interface Target<P extends Provider = Provider> {
  readonly providerName: string;
  readonly provider: P;
  readonly servedModel: string;
  readonly weight: number;
  readonly priority: number;
}

interface RouteTo<Path, P extends Provider> {
  readonly path: Path;
  /** The catalog name, whichever alias was asked for. */
  readonly name: string;
  readonly model: Model;
  readonly targets: readonly Target<P>[];
}

export type PassthroughRoute = RouteTo<'passthrough', OpenAiProvider>;
export type NormalizedRoute = RouteTo<'normalized', RunnerProvider>;
export type Route = PassthroughRoute | NormalizedRoute;
