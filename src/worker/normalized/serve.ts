import type { RunnerProvider } from '../../protocol/catalog.ts';
import type { Attempt } from '../../protocol/record.ts';
import { RUN_VERSION, type RunRequest } from '../../protocol/run.ts';
import { encodeText } from '../bytes.ts';
import { type Insertion, planInsertions } from '../catalog/policy.ts';
import type { NormalizedRoute } from '../catalog/route.ts';
import { GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import { JsonDocument } from '../json/document.ts';
import { renewRecord } from '../ledger/client.ts';
import { PromptEstimate } from '../observe/prompt.ts';
import { orderTargets } from '../providers/order.ts';
import { startRun } from '../runners/dispatch.ts';
import { CODECS } from './codecs.ts';
import type { Body, Call } from './decode/call.ts';
import { decodeMessages } from './decode/messages.ts';
import { unsupportedParameter } from './decode/schema.ts';
import type { Encoder } from './encode/encoder.ts';
import { RunReader } from './run-reader.ts';
import { ReplyStream } from './stream.ts';

const MAX_IGNORED_NAMES = 16;

function insert(fields: Body, { path: [key = '', ...rest], value }: Insertion): void {
  if (!rest.length) fields[key] = value;
  else {
    if (!Object.hasOwn(fields, key)) fields[key] = {};
    insert(fields[key] as Body, { path: rest, value });
  }
}

function withPolicy({ endpoint, record }: Exchange, route: NormalizedRoute, body: JsonDocument): Body {
  const fields = body.value(JsonDocument.ROOT) as Body;
  const insertions = planInsertions(body, endpoint, route.model, null, record.stream);
  for (const insertion of insertions) insert(fields, insertion);
  record.inserted = insertions.map(({ path }) => path.join('.'));
  return fields;
}

/** Clients add fields with every release, so an unknown one is no error; but it is not dropped in silence. */
function reportIgnored({ replyHeaders }: Exchange, { ignored }: Call): void {
  const names = ignored.slice(0, MAX_IGNORED_NAMES).map((name) => name.slice(0, 64).replace(/[^\w.-]/g, '?'));
  if (names.length) replyHeaders['x-iop-ignored'] = names.join(', ');
}

/** Offers the run to each target in turn, until a pool accepts it. */
async function dispatch(
  exchange: Exchange,
  route: NormalizedRoute,
  body: JsonDocument,
  call: Call,
  run_id: string,
): Promise<{ run: RunReader; provider: RunnerProvider }> {
  const { record, signal } = exchange;
  let refusal: unknown;
  record.run_id = run_id;
  for (const target of orderTargets(route, body)) {
    const moved = record.provider !== target.providerName;
    record.provider = target.providerName;
    record.served_model = target.servedModel;
    if (moved) renewRecord(exchange, exchange.caller, record);
    const attempt: Attempt = { provider: target.providerName, status: null };
    record.attempts.push(attempt);
    const request: RunRequest = {
      version: RUN_VERSION,
      run_id,
      model: target.servedModel,
      context: record.metadata,
      task: call.task,
    };
    try {
      const batches = await startRun(exchange, target, request, signal);
      return { run: new RunReader(exchange, call, batches), provider: target.provider };
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof GatewayError)) throw error;
      attempt.error = error.code;
      refusal = error;
    }
  }
  throw refusal;
}

function jsonResponse(exchange: Exchange, value: object): Response {
  const bytes = encodeText(JSON.stringify(value));
  exchange.capture?.reply(bytes);
  return new Response(bytes, { headers: { 'content-type': 'application/json', ...exchange.replyHeaders } });
}

async function wholeReply(exchange: Exchange, run: RunReader, encoder: Encoder): Promise<Response> {
  try {
    while (!run.ending) await run.read();
    const response = jsonResponse(exchange, encoder.whole(run.reply, run.ending));
    run.replying(200);
    await run.settle();
    return response;
  } catch (error) {
    throw await run.refuse(error);
  }
}

/** No backend lends its tokenizer, and without an answer Claude Code counts by running the model. */
async function countTokens(exchange: Exchange, body: JsonDocument): Promise<Response> {
  decodeMessages(body.value(JsonDocument.ROOT) as Body);
  exchange.replyHeaders['x-iop-usage-source'] = 'estimated';
  const response = jsonResponse(exchange, { input_tokens: new PromptEstimate(body).tokens() });
  exchange.replying(200);
  await exchange.settle('ok');
  return response;
}

/**
 * Answers an admitted request from a runner. A GatewayError thrown here becomes the reply and settles the exchange;
 * once a Response is returned, settling is this function's job.
 */
export async function serveNormalized(
  exchange: Exchange,
  route: NormalizedRoute,
  body: JsonDocument,
): Promise<Response> {
  const { endpoint, record } = exchange;
  exchange.replyHeaders['x-request-id'] = record.id;
  if (endpoint.api === 'count_tokens') return countTokens(exchange, body);
  const codec = CODECS[endpoint.api];
  if (!codec)
    throw unsupportedParameter('model', `a runner serves this model, and runners have no /v1/${endpoint.path}`);

  const fields = withPolicy(exchange, route, body);
  const id = crypto.randomUUID().replaceAll('-', '');
  const { call, encoder } = codec(fields, {
    id,
    model: fields.model as string,
    createdSeconds: Math.floor(Date.now() / 1000),
  });
  reportIgnored(exchange, call);

  const { run, provider } = await dispatch(exchange, route, body, call, `run_${id}`);
  exchange.notes.prompt?.releaseBody();
  if (!record.stream || !encoder.stream) return wholeReply(exchange, run, encoder);
  return new ReplyStream(exchange, run, encoder.stream, provider.idle_timeout_s).respond();
}
