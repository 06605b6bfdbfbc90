import type { Policy } from '../../../protocol/catalog.ts';
import { CODECS, type Codec } from '../../apis/codecs.ts';
import type { Body } from '../../apis/common/decoded.ts';
import { unsupportedParameter } from '../../apis/common/schema.ts';
import type { Endpoint } from '../../apis/endpoints.ts';
import type { Envelope } from '../../apis/envelope/envelope.ts';
import { type Insertion, planInsertions } from '../../catalog/policy.ts';
import { JsonDocument } from '../../json/document.ts';

const MAX_IGNORED_NAMES = 16;

/** A request as one policy makes it, ready for a runner. */
export interface Decoded extends ReturnType<Codec> {
  readonly inserted: string[];
  /** For `x-iop-ignored`. Clients add fields with every release, so an unknown one is no error; but it is named. */
  readonly ignored: string;
}

function insert(fields: Body, { path: [key = '', ...rest], value }: Insertion): void {
  if (!rest.length) fields[key] = value;
  else {
    if (!Object.hasOwn(fields, key)) fields[key] = {};
    insert(fields[key] as Body, { path: rest, value });
  }
}

/** Throws a GatewayError for a request that no runner could serve. */
export function decodeRequest(
  endpoint: Endpoint,
  { model, stream }: Envelope,
  json: JsonDocument,
  policy: Policy,
  id: string,
): Decoded {
  const codec = CODECS[endpoint.api];
  if (!codec)
    throw unsupportedParameter('model', `a runner serves this model, and runners have no /v1/${endpoint.path}`);
  const fields = json.value(JsonDocument.ROOT) as Body;
  const insertions = planInsertions(json, endpoint, policy, null, stream);
  for (const insertion of insertions) insert(fields, insertion);
  const { call, encoder } = codec(fields, { id, model, createdSeconds: Math.floor(Date.now() / 1000) });
  const ignored = call.ignored.slice(0, MAX_IGNORED_NAMES).map((name) => name.slice(0, 64).replace(/[^\w.-]/g, '?'));
  return { call, encoder, inserted: insertions.map(({ path }) => path.join('.')), ignored: ignored.join(', ') };
}
