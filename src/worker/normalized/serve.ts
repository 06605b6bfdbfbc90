import type { NormalizedRoute } from '../catalog/route.ts';
import { GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import type { JsonDocument } from '../json/document.ts';

/**
 * Answers an admitted request from a runner. A GatewayError thrown here becomes the reply and settles the exchange;
 * once a Response is returned, settling is this function's job.
 */
export async function serveNormalized(
  _exchange: Exchange,
  _route: NormalizedRoute,
  _body: JsonDocument,
): Promise<Response> {
  throw new GatewayError('no_runner', 'No runner is connected.');
}
