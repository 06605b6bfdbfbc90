import { decodeText, type Edit } from '../../bytes.ts';
import { GatewayError } from '../../errors.ts';
import { JsonDocument } from '../../json/document.ts';
import type { Endpoint } from '../endpoints.ts';
import { ambiguousModel, MAX_MODEL_LENGTH, missingModel } from './model.ts';
import { readMultipart } from './multipart.ts';

/** The little that IOP needs to know of a request's body. */
export interface Envelope {
  readonly bytes: Uint8Array;
  /** Null for a multipart body. */
  readonly json: JsonDocument | null;
  readonly model: string;
  readonly stream: boolean;
  /** The edit that gives the body another model. */
  rename(model: string): Edit;
}

function readJson(bytes: Uint8Array): Envelope {
  const json = new JsonDocument(bytes);
  // Parsers differ on which of two keys wins, and Go's ignores case: either could get past a key's model list.
  const spellings = json.keys(JsonDocument.ROOT).filter((key) => {
    const first = bytes[json.start(key) + 1] as number;
    return ((first | 0x20) === 0x6d || first === 0x5c) && json.string(key, 32)?.toLowerCase() === 'model';
  });
  if (spellings.length > 1) throw ambiguousModel('the body has it more than once');
  const node = json.field('model');
  const model = json.string(node, MAX_MODEL_LENGTH + 1);
  if (node === undefined || !model) throw missingModel();
  return {
    bytes,
    json,
    model,
    stream: json.boolean(json.field('stream')) === true,
    rename: (name) => ({ start: json.start(node), end: json.end(node), text: JSON.stringify(name) }),
  };
}

function namesModel(form: string): boolean {
  return /(^|[&;?])(m|%[46]d)(o|%[46]f)(d|%[46]4)(e|%[46]5)(l|%[46]c)(=|&|$)/i.test(form);
}

export function readEnvelope(bytes: Uint8Array, headers: Headers, query: string, endpoint: Endpoint): Envelope {
  if (query && namesModel(query)) throw ambiguousModel('the query string has it too');
  const type = headers.get('content-type') ?? '';
  if (type === 'application/json') return readJson(bytes);
  if (/multipart\//i.test(type)) {
    if (endpoint.multipart) return readMultipart(bytes, type);
    throw new GatewayError('invalid_json', `/v1/${endpoint.path} takes JSON, not a multipart form.`);
  }
  // curl labels JSON as a form unless told otherwise, and a provider may take the label at its word.
  if (/urlencoded/i.test(type) && namesModel(decodeText(bytes))) {
    throw ambiguousModel('read as the form that its Content-Type claims, the body has it too; send application/json');
  }
  return readJson(bytes);
}
