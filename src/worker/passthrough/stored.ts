// A stored response lives in one server process, and belongs to the key that made it.
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import type { PassthroughRoute, Target } from '../catalog/route.ts';
import type { Endpoint } from '../endpoints.ts';
import type { Envelope } from '../envelope/envelope.ts';
import { GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import { JsonDocument, type JsonNode } from '../json/document.ts';
import { findStored } from '../ledger/client.ts';
import type { StoredTarget } from '../ledger/types.ts';
import { TAP_INTERVAL_MS } from './tap.ts';

const MAX_REFERENCES = 1000;
const MAX_ID_LENGTH = 300;

export interface StoredCall {
  id: string;
  path: string;
}

/** The call that reads, deletes or cancels a stored response, if this is one. */
export function storedCall(method: string, path: string): { endpoint: Endpoint; stored: StoredCall } | undefined {
  const [, id, action = ''] = /^responses\/(\w[\w-]{0,255})(\/cancel|\/input_items)?$/.exec(path) ?? [];
  const allowed = action === '/cancel' ? method === 'POST' : method === 'GET' || (method === 'DELETE' && !action);
  if (!id || !allowed) return undefined;
  // The reply repeats a usage that the first call has been charged for.
  return {
    endpoint: { path: `responses/{id}${action}`, api: 'other', spends: 'nothing', errors: 'openai' },
    stored: { id, path },
  };
}

export function storedNotFound(id: string, param: string): GatewayError {
  return new GatewayError('not_found', `This key has stored nothing under ${JSON.stringify(id.slice(0, 64))}.`, {
    param,
  });
}

export async function locate(exchange: Exchange, ids: string[], param: string): Promise<StoredTarget> {
  let found = await findStored(exchange, exchange.caller, ids);
  if (found.includes(null)) {
    // A caller can act on an id in a stream before the tap has read that far.
    await scheduler.wait(TAP_INTERVAL_MS + 100);
    found = await findStored(exchange, exchange.caller, ids);
  }
  if (found.includes(null)) throw storedNotFound(ids[found.indexOf(null)] as string, param);
  return found[0] as StoredTarget;
}

export function isAt({ providerName, servedModel }: Target<OpenAiProvider>, stored: StoredTarget): boolean {
  return providerName === stored.provider && servedModel === stored.servedModel;
}

/** Every value that some parser would read under `name`: repeated keys, and keys in another case. */
function valuesUnder(json: JsonDocument, object: JsonNode, name: string): JsonNode[] {
  if (!json.isObject(object)) return [];
  return json
    .keys(object)
    .filter((key) => json.string(key, name.length + 1)?.toLowerCase() === name)
    .map((key) => json.next(key));
}

/** An item is a reference if it says so, or if it has an id and no body of its own. */
function referencedBy(json: JsonDocument, item: JsonNode): JsonNode[] {
  const ids = valuesUnder(json, item, 'id');
  if (ids.length === 0) return ids;
  const types = valuesUnder(json, item, 'type').filter((type) => json.isString(type));
  const isBare = types.length === 0 && json.member(item, 'content') === undefined;
  return isBare || types.some((type) => json.is(type, 'item_reference')) ? ids : [];
}

/** Narrows the route to the target that holds whatever the request refers to. */
export async function pinToStored(
  exchange: Exchange,
  route: PassthroughRoute,
  { json }: Envelope,
): Promise<PassthroughRoute> {
  if (!json) return route;
  const previous = valuesUnder(json, JsonDocument.ROOT, 'previous_response_id');
  const items = valuesUnder(json, JsonDocument.ROOT, 'input').flatMap((input) => json.elements(input));
  const nodes = [...previous, ...items.flatMap((item) => referencedBy(json, item))];
  const ids = [...new Set(nodes.map((node) => json.string(node, MAX_ID_LENGTH) ?? ''))].filter(Boolean);
  if (ids.length === 0) return route;
  if (ids.length > MAX_REFERENCES) {
    throw new GatewayError('request_too_large', `The request refers to more than ${MAX_REFERENCES} stored items.`);
  }

  const param = previous.length ? 'previous_response_id' : 'input';
  const stored = await locate(exchange, ids, param);
  const target =
    route.targets.find((candidate) => isAt(candidate, stored)) ??
    route.targets.find(({ providerName }) => providerName === stored.provider);
  if (target) return { ...route, targets: [target] };
  throw new GatewayError('not_found', `That response is stored on a provider that does not serve "${route.name}".`, {
    param,
  });
}
