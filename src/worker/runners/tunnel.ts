import type { Env } from '../env.ts';
import { GatewayError } from '../errors.ts';

export interface ProviderCall {
  method: string;
  /** Relative to the provider's base URL, with any query: `chat/completions?x=1`. */
  path: string;
  headers: Headers;
  body: Uint8Array | null;
  signal: AbortSignal;
}

/**
 * Like fetch, through a runner's socket: the provider's own status, headers and body, which errors if it is cut.
 * Throws a GatewayError when no reply comes: `no_runner`, `provider_unreachable` or `tunnel_unreachable`.
 */
export async function fetchViaRunner(_env: Env, _provider: string, _call: ProviderCall): Promise<Response> {
  throw new GatewayError('no_runner', 'No runner is connected.');
}
