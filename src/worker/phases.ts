// A request's phases, in order: read the envelope, resolve the route, observe, admit, answer, settle.
// Authentication comes before them, in v1.ts, since a request without a key has no record.
import { BodyHold, discardBody, readBody, tooLarge } from './body.ts';
import { free, MIB } from './bytes.ts';
import { outputCap } from './catalog/policy.ts';
import type { Route } from './catalog/route.ts';
import { mayUse, modelNotFound, type Routes } from './catalog/routes.ts';
import type { Endpoint } from './endpoints.ts';
import { type Envelope, readEnvelope } from './envelope/envelope.ts';
import { asGatewayError, errorResponse, GatewayError, outcomeOf } from './errors.ts';
import type { Exchange } from './exchange.ts';
import { authenticateNow } from './keys/authenticate.ts';
import { mayOverlap } from './ledger/client.ts';
import type { Admission } from './ledger/types.ts';
import { observeBody, observeHeaders } from './observe/request.ts';
import { forward, forwardStored } from './passthrough/forward.ts';
import { pinToStored, type StoredCall } from './passthrough/stored.ts';

const MAX_BODY_BYTES = 24 * MIB;
const MAX_NORMALIZED_BODY_BYTES = 8 * MIB;
const UPLOAD_TIMEOUT_S = 300;

export interface Call {
  endpoint: Endpoint;
  /** With its question mark, or empty. */
  query: string;
  /** Set for a call on a stored response, which has no body to route by. */
  stored?: StoredCall;
}

const uploadTimedOut = (): GatewayError =>
  new GatewayError('invalid_request', `The request body did not arrive within ${UPLOAD_TIMEOUT_S} s.`);

/** A large upload that stalls would hold on to its share of the isolate's memory, so it gets a deadline. */
function receiveBody(exchange: Exchange, hold: BodyHold): Promise<Uint8Array> {
  const body = readBody(exchange.request, MAX_BODY_BYTES, hold);
  if (hold.isSmall) return body;
  exchange.guard();
  exchange.setDeadline(UPLOAD_TIMEOUT_S, uploadTimedOut);
  return exchange.unlessAborted(body).finally(() => exchange.clearDeadline());
}

function admissionFor(exchange: Exchange, route: Route, { json }: Envelope): Admission {
  const { endpoint, notes } = exchange;
  return {
    model: route.name,
    price: route.model.price,
    estimateInputTokens: () => (endpoint.spends === 'nothing' ? 0 : (notes.prompt?.tokens() ?? 0)),
    outputCap: outputCap(json, endpoint, route.model),
  };
}

async function answer(
  exchange: Exchange,
  { endpoint, query }: Call,
  routes: Routes,
  hold: BodyHold,
): Promise<Response> {
  const { request, record, caller } = exchange;
  const bytes = await receiveBody(exchange, hold);
  hold.body = bytes;
  const envelope = readEnvelope(bytes, request.headers, query, endpoint);
  record.stream = envelope.stream;

  const route = routes.resolve(envelope.model);
  record.model = route?.name ?? exchange.notes.label(envelope.model);
  observeBody(exchange, envelope.json);
  // The isolate's copy of the key may be from before the model was granted.
  if (!route || !(mayUse(caller, route) || mayUse(await authenticateNow(exchange, request.headers), route))) {
    throw modelNotFound(envelope.model);
  }
  record.path = route.path;
  exchange.price = route.model.price;
  exchange.startCaptureIfAsked(bytes);
  const admission = admissionFor(exchange, route, envelope);

  if (route.path === 'passthrough') {
    const pinned = endpoint.path.startsWith('responses') ? await pinToStored(exchange, route, envelope) : route;
    return forward(exchange, pinned, envelope, query, admission, mayOverlap(caller));
  }
  if (!envelope.json) {
    throw new GatewayError('unsupported_parameter', `A runner serves ${route.name}, and takes no multipart form.`);
  }
  if (bytes.length > MAX_NORMALIZED_BODY_BYTES) throw tooLarge(MAX_NORMALIZED_BODY_BYTES);
  // Here the body is also parsed and written out again.
  hold.add(bytes.length);
  record.provider = route.targets.length === 1 ? (route.targets[0]?.providerName ?? null) : null;
  const [{ serveNormalized }] = await Promise.all([import('./normalized/serve.ts'), exchange.open(admission)]);
  return serveNormalized(exchange, route, envelope.json);
}

async function refuse(exchange: Exchange, thrown: unknown): Promise<Response> {
  let error = asGatewayError(exchange.abortedBy ?? thrown);
  // A refusal is a reply too: it waits for its record, and a key that has been revoked does not get it.
  await exchange.open(null).catch((verdict: unknown) => {
    error = asGatewayError(verdict);
  });
  await discardBody(exchange.request);
  exchange.record.status = error.status;
  exchange.notes.refuse(error);
  const settled = exchange.settle(outcomeOf(error, exchange.record.path));
  if (exchange.caller.limited) await settled;

  const response = errorResponse(error, exchange.endpoint.errors);
  for (const [name, value] of Object.entries(exchange.replyHeaders)) response.headers.set(name, value);
  response.headers.set('x-request-id', exchange.record.id);
  return response;
}

/** Never throws: whatever goes wrong becomes the reply and the record. */
export async function serveExchange(exchange: Exchange, call: Call, routes: Routes): Promise<Response> {
  const hold = new BodyHold();
  exchange.notes.previews = routes.catalog.preview;
  observeHeaders(exchange);
  try {
    return await (call.stored
      ? forwardStored(exchange, call.stored, call.query, routes)
      : answer(exchange, call, routes, hold));
  } catch (error) {
    return await refuse(exchange, error);
  } finally {
    const { body } = hold;
    if (!exchange.isSettled) exchange.notes.prompt?.releaseBody();
    // The record may yet need the prompt, for an estimate.
    else if (body) exchange.beforeWriting(() => free(body));
    hold.release();
  }
}
