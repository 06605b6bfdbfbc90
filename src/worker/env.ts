import type { CatalogStore } from './catalog/store.ts';
import type { Ledger } from './ledger/ledger.ts';
import type { ProviderGate } from './providers/gate.ts';
import type { RunnerPool } from './runners/pool.ts';
import type { RunnerRegistry } from './runners/registry.ts';

export interface Env {
  CATALOG: KVNamespace;
  CATALOG_STORE: DurableObjectNamespace<CatalogStore>;
  LEDGER: DurableObjectNamespace<Ledger>;
  LEDGER_RETRIES: Queue;
  PROVIDER_GATE: DurableObjectNamespace<ProviderGate>;
  RUNNER_POOL: DurableObjectNamespace<RunnerPool>;
  RUNNER_REGISTRY: DurableObjectNamespace<RunnerRegistry>;
  RUNS: Queue;
  IOP_ADMIN_TOKEN?: string;
  IOP_READ_TOKEN?: string;
  IOP_LEDGER_MAX_MB?: string;
}

/** One invocation of the Worker. */
export interface Scope {
  readonly env: Env;
  readonly ctx: Pick<ExecutionContext, 'waitUntil'>;
}

/** A secret or binding that the catalog names. */
export function namedBinding(env: Env, name: string): unknown {
  return (env as unknown as Record<string, unknown>)[name];
}
