import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { splice } from '../bytes.ts';
import { planInsertions } from '../catalog/policy.ts';
import type { PassthroughRoute, Target } from '../catalog/route.ts';
import type { Routes } from '../catalog/routes.ts';
import { ENDPOINTS } from '../endpoints.ts';
import type { Envelope } from '../envelope/envelope.ts';
import { GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import type { JsonDocument } from '../json/document.ts';
import { insertionEdits } from '../json/insert.ts';
import { rememberStored } from '../ledger/client.ts';
import type { Admission } from '../ledger/types.ts';
import { orderTargets } from '../providers/order.ts';
import { tryTargets } from './failover.ts';
import { relay } from './relay.ts';
import { isAt, locate, type StoredCall, storedNotFound } from './stored.ts';

function servingEndpoint(route: PassthroughRoute, path: string): PassthroughRoute {
  if (ENDPOINTS.has(path)) return route;
  const targets = route.targets.filter(({ provider }) => provider.paths?.includes(path));
  if (targets.length) return { ...route, targets };
  throw new GatewayError('not_found', `No provider of the model "${route.name}" lists "${path}" in its paths.`);
}

/** The caller's bytes with this target's name for the model, and whatever policy adds. */
function bodyFor(
  { endpoint }: Exchange,
  route: PassthroughRoute,
  { provider, servedModel }: Target<OpenAiProvider>,
  envelope: Envelope,
): { body: Uint8Array[]; inserted: string[] } {
  const { json, bytes, model, stream } = envelope;
  const insertions = json ? planInsertions(json, endpoint, route.model, provider.engine, stream) : [];
  const edits = json && insertions.length ? insertionEdits(json, insertions) : [];
  if (servedModel !== model) edits.push(envelope.rename(servedModel));
  return { body: splice(bytes, edits), inserted: insertions.map(({ path }) => path.join('.')) };
}

/** Log probabilities and further choices make a stream many times its usual size. */
function asksForBulk(json: JsonDocument | null): boolean {
  const above = (name: string, usual: number): boolean => (json?.number(json.field(name)) ?? 0) > usual;
  return above('top_logprobs', 0) || above('logprobs', 0) || above('n', 1);
}

/** Anything but a plain no counts, since engines read "true" and 1 as a yes. */
function asksForBackground(json: JsonDocument | null): boolean {
  const node = json?.field('background');
  return node !== undefined && Boolean(json?.value(node));
}

/** Passthrough for an inference call. With `overlap`, the provider is called while the ledger gives its verdict. */
export async function forward(
  exchange: Exchange,
  route: PassthroughRoute,
  envelope: Envelope,
  query: string,
  admission: Admission,
  overlap: boolean,
): Promise<Response> {
  const { endpoint, record } = exchange;
  const { json } = envelope;
  exchange.isBackground = endpoint.api === 'responses' && asksForBackground(json);
  const order = (): Target<OpenAiProvider>[] => orderTargets(servingEndpoint(route, endpoint.path), json);
  let targets = order();
  record.provider = targets[0]?.providerName ?? null;
  const verdict = exchange.open(admission);
  if (overlap) {
    verdict.catch((refusal: GatewayError) => exchange.abort(refusal));
  } else {
    await verdict;
    // The verdict brought the news of which providers are drained.
    targets = order();
  }

  const { response, target } = await tryTargets(exchange, targets, 'POST', endpoint.path + query, (candidate) =>
    bodyFor(exchange, route, candidate, envelope),
  );

  const isStored = endpoint.api === 'responses' && json?.boolean(json.field('store')) !== false;
  return relay(exchange, response, target, verdict, {
    echo: route.model.echo && endpoint.api === 'chat' ? envelope.model : undefined,
    tappable: envelope.stream && endpoint.spends === 'input_and_output' && !asksForBulk(json),
    remember: isStored ? rememberer(exchange, route.name, target) : undefined,
  });
}

/** Made out here, so that the closure that outlives the request's body does not keep that in memory. */
function rememberer(exchange: Exchange, model: string, target: Target): (ids: string[]) => Promise<void> {
  const stored = { model, provider: target.providerName, servedModel: target.servedModel };
  return (ids) => rememberStored(exchange, exchange.caller, ids, stored);
}

/** Passthrough for a call on a stored response. A drained provider still gets these: no other could answer. */
export async function forwardStored(
  exchange: Exchange,
  call: StoredCall,
  query: string,
  routes: Routes,
): Promise<Response> {
  const stored = await locate(exchange, [call.id], 'response_id');
  const route = routes.named.get(stored.model);
  const target = route?.path === 'passthrough' && route.targets.find((candidate) => isAt(candidate, stored));
  if (!target) throw storedNotFound(call.id, 'response_id');
  Object.assign(exchange.record, { model: stored.model, path: 'passthrough', provider: stored.provider });
  const verdict = exchange.open({
    model: stored.model,
    price: route.model.price,
    estimateInputTokens: () => 0,
    outputCap: 0,
  });
  await verdict;
  // These calls generate nothing, and a cancel must not wait in line behind the work that it would stop.
  const unmetered = { ...target, provider: { ...target.provider, max_concurrency: undefined } };
  const { response } = await tryTargets(exchange, [unmetered], exchange.request.method, call.path + query, () => ({
    body: null,
    inserted: [],
  }));
  return relay(exchange, response, target, verdict, {});
}
