import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { MIB, readStart } from '../bytes.ts';
import type { Env } from '../env.ts';
import { withTimeout } from '../timeout.ts';
import { callProvider, credentialHeaders } from './transport.ts';

const MAX_RESPONSE_BYTES = 4 * MIB;

/** Asks a provider for a response that it stores. Undefined if no answer came. */
export function fetchStoredResponse(
  env: Env,
  name: string,
  provider: OpenAiProvider,
  id: string,
  timeoutMs: number,
): Promise<{ status: number; body: string } | undefined> {
  const path = `responses/${encodeURIComponent(id)}`;
  return withTimeout(timeoutMs, async (signal) => {
    const headers = credentialHeaders(env, name, provider, path);
    const reply = await callProvider(env, name, provider, { method: 'GET', path, headers, body: null, signal });
    return { status: reply.status, body: await readStart(reply, MAX_RESPONSE_BYTES) };
  }).catch(() => undefined);
}
