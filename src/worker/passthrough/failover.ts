import type { OpenAiProvider } from '../../protocol/catalog.ts';
import type { Target } from '../catalog/route.ts';
import { asGatewayError, GatewayError, overloaded } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import { renewRecord } from '../ledger/client.ts';
import { noteAttempt, noteFailure, noteSuccess } from '../providers/health.ts';
import { takeSlot } from '../providers/slots.ts';
import { callProvider, credentialHeaders, discard } from '../providers/transport.ts';
import { headersToProvider } from './headers.ts';

type Candidate = Target<OpenAiProvider>;
type BodyFor = (target: Candidate) => { body: Uint8Array[] | null; inserted: string[] };

interface Reply {
  response: Response;
  target: Candidate;
}

/** The statuses by which a provider says that it did not do the work. After any other, the work may have run. */
function declined(status: number): boolean {
  return status === 429 || status === 502 || status === 503;
}

function timeoutOf({ providerName, provider }: Candidate): () => GatewayError {
  return () =>
    new GatewayError(
      'provider_timeout',
      `The provider "${providerName}" did not begin its reply within ${provider.first_byte_timeout_s} s.`,
    );
}

async function attempt(
  exchange: Exchange,
  target: Candidate,
  method: string,
  path: string,
  bodyFor: BodyFor,
): Promise<Response> {
  const { env, record, notes } = exchange;
  const { providerName, provider } = target;
  if (exchange.abortedBy) throw exchange.abortedBy;
  // A signal makes a fetch markedly dearer. Only a native pipe and a runner's channel cannot be stopped without one.
  const signal = record.stream || provider.via ? exchange.signal : undefined;
  const { body, inserted } = bodyFor(target);
  const moved = record.provider !== providerName;
  record.provider = providerName;
  record.served_model = target.servedModel;
  record.inserted = inserted;
  if (moved) renewRecord(exchange, exchange.caller, record);

  noteAttempt(target);
  try {
    const credentials = credentialHeaders(env, providerName, provider, path);
    // Providers quote the credential that they refuse.
    for (const value of Object.values(credentials)) notes.secrets.push(value.replace(/^Bearer /, ''));
    const headers = Object.assign(headersToProvider(exchange.request.headers), credentials);
    exchange.setDeadline(provider.first_byte_timeout_s, timeoutOf(target));
    const response = await exchange.unlessAborted(
      callProvider(env, providerName, provider, { method, path, headers, body, signal }),
    );
    const { status } = response;
    record.attempts.push({ provider: providerName, status });
    notes.began(status < 300);
    if (status === 502 || status === 503) noteFailure(target);
    else noteSuccess(target);
    return response;
  } catch (thrown) {
    const error = asGatewayError(thrown);
    record.attempts.push({ provider: providerName, status: null, error: error.code });
    notes.began(error.code === 'cancelled' || error.code === 'provider_timeout');
    if (error.status >= 500 && error.code !== 'overloaded') noteFailure(target);
    throw error;
  } finally {
    exchange.clearDeadline();
  }
}

/** Tries each target once, moving on only while it is certain enough that the work was not done. */
export async function tryTargets(
  exchange: Exchange,
  candidates: Candidate[],
  method: string,
  path: string,
  bodyFor: BodyFor,
): Promise<Reply> {
  const { record } = exchange;
  let lastReply: (Reply & { inserted: string[] }) | undefined;
  let lastError: unknown;
  while (candidates.length) {
    const slot = candidates[0]?.provider.max_concurrency
      ? await takeSlot(exchange, candidates)
      : { target: candidates.shift() as Candidate, release: undefined };
    if (!slot) {
      const message = `Too many requests are waiting for the model "${record.model}". Try again in a moment.`;
      lastError = overloaded(message);
      continue;
    }
    const { target } = slot;
    try {
      const response = await attempt(exchange, target, method, path, bodyFor);
      discard(lastReply?.response);
      if (!declined(response.status)) return { response, target };
      lastReply = { response, target, inserted: record.inserted };
    } catch (error) {
      if (exchange.abortedBy || asGatewayError(error).code === 'provider_timeout') throw error;
      lastError = error;
    }
    slot.release?.();
  }
  if (!lastReply) throw lastError;
  const { target, inserted } = lastReply;
  Object.assign(record, { provider: target.providerName, served_model: target.servedModel, inserted });
  return lastReply;
}
