// Engines let a caller name its running request, and keep the names of all callers in one table.
import type { OpenAiProvider } from '../../../protocol/catalog.ts';
import type { Endpoint } from '../../apis/endpoints.ts';
import { GatewayError } from '../../errors.ts';
import type { JsonDocument } from '../../json/document.ts';
import type { Exchange } from '../../pipeline/exchange.ts';

/** The start of an id as SGLang makes them: 32 hex digits, after `resp_` on Responses. */
const STARTS_SGLANG_ID = /^((resp_)?[0-9a-f]{0,31}|r|re|res|resp)$/;
const MAX_NAME_LENGTH = 200;

/** When a caller leaves, SGLang aborts every request whose id starts with that caller's. */
export function sglangPrefixRefusal(json: JsonDocument, { api }: Endpoint): GatewayError | undefined {
  const param = api === 'responses' ? 'request_id' : 'rid';
  const given = json.field(param);
  for (const node of [given, ...json.elements(given)]) {
    const id = json.string(node, MAX_NAME_LENGTH);
    if (id === undefined || !STARTS_SGLANG_ID.test(id)) continue;
    const message = `${param}: SGLang would take this for the start of other callers' ids. Use a UUID, or leave it out.`;
    return new GatewayError('invalid_request', message, { param });
  }
  return undefined;
}

/**
 * vLLM refuses an id that is in use, but only for a single choice. With `n`, it takes the id, and aborts the other
 * request when this caller leaves. It prefers the header to `request_id`, so the body can stay as it is.
 */
function uniqueVllmId(json: JsonDocument, header: string | undefined, recordId: string): string | undefined {
  const choices = json.field('n');
  // vLLM reads "2" as a number too.
  if (choices === undefined || (!json.isString(choices) && (json.number(choices) ?? 1) === 1)) return undefined;
  const chosen = header ?? json.string(json.field('request_id'), MAX_NAME_LENGTH);
  if (chosen === undefined) return undefined;
  return /^[!-~]+$/.test(chosen) ? `${chosen}-${recordId}` : recordId;
}

/** Gives `headers`, changed so that no name in the request can reach another key's running one. */
export function withOwnEngineIds(
  headers: Record<string, string>,
  json: JsonDocument | null | undefined,
  { engine }: OpenAiProvider,
  { caller, record }: Exchange,
): Record<string, string> {
  if (!json) return headers;
  const id = (engine ?? 'vllm') === 'vllm' && uniqueVllmId(json, headers['x-request-id'], record.id);
  if (id) headers['x-request-id'] = id;
  // llama-server keeps one stream for each of these, and a new one ends the last.
  const conversation = headers['x-conversation-id'];
  if (conversation && (engine ?? 'llamacpp') === 'llamacpp') {
    headers['x-conversation-id'] = `key${caller.id}-${conversation}`;
  }
  return headers;
}
