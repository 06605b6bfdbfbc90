import { errorBody, type GatewayError } from '../../errors.ts';
import type { Body } from '../common/decoded.ts';
import { DONE, type Encoder, eventFrame, KEEP_ALIVE, type ReplyIdentity } from '../common/encoder.ts';
import type { Finish, Part, Reply, Step, Tokens } from '../common/reply.ts';
import type { ResponsesCall } from './decode.ts';
import { type ItemStatus, itemOf } from './encode-items.ts';

/** Codex's idle timer ignores comments, so every so many keep-alives is an event. */
const KEEP_ALIVES_PER_EVENT = 15;

const INCOMPLETE: Partial<Record<Finish['reason'], string>> = {
  length: 'max_output_tokens',
  content_filter: 'content_filter',
};

/** The settings that a response repeats, with the value of each when the request has none. */
const REPEATED = {
  instructions: null,
  tools: [],
  tool_choice: 'auto',
  parallel_tool_calls: true,
  temperature: 1,
  top_p: 1,
  presence_penalty: 0,
  frequency_penalty: 0,
  max_output_tokens: null,
  max_tool_calls: null,
  metadata: {},
  safety_identifier: null,
  prompt_cache_key: null,
};

function settingsOf(body: Body): object {
  return {
    ...Object.fromEntries(Object.entries(REPEATED).map(([key, absent]) => [key, body[key] ?? absent])),
    text: { format: { type: 'text' }, ...(body.text as object) },
    reasoning: { effort: null, summary: null, ...(body.reasoning as object) },
    previous_response_id: null,
    truncation: 'disabled',
    top_logprobs: 0,
    store: false,
    background: false,
    service_tier: 'default',
  };
}

/** Clients require the details, so here an unknown count has to be 0. */
const usageOf = ({ input, output, cached = 0, cacheWrite = 0, reasoning = 0 }: Tokens): object => ({
  input_tokens: input,
  input_tokens_details: { cached_tokens: cached, cache_write_tokens: cacheWrite },
  output_tokens: output,
  output_tokens_details: { reasoning_tokens: reasoning },
  total_tokens: input + output,
});

export function responsesEncoder({ body, tools }: ResponsesCall, identity: ReplyIdentity): Encoder {
  const settings = settingsOf(body);
  let sequence = 0;
  let keepAlives = 0;

  const frame = (type: string, fields: object): string => eventFrame(type, { sequence_number: sequence++, ...fields });

  const response = (status: string, output: object[], fields: object = {}): object => ({
    id: `resp_${identity.id}`,
    object: 'response',
    created_at: identity.createdSeconds,
    completed_at: null,
    status,
    model: identity.model,
    output,
    error: null,
    incomplete_details: null,
    usage: null,
    ...settings,
    ...fields,
  });

  const outputOf = (reply: Reply, unfinished: Part | undefined, status: ItemStatus): object[] =>
    reply.parts.map((part) => itemOf(part, identity.id, tools).render(part === unfinished ? status : 'completed'));

  function whole(reply: Reply, ending: Finish): object {
    const reason = INCOMPLETE[ending.reason];
    const output = outputOf(
      reply,
      reply.parts.find(({ cut }) => cut),
      'incomplete',
    );
    const usage = usageOf(ending.tokens);
    if (reason) return response('incomplete', output, { usage, incomplete_details: { reason } });
    return response('completed', output, { usage, completed_at: Math.floor(Date.now() / 1000) });
  }

  function stepFrames(step: Step): string {
    const item = itemOf(step.part, identity.id, tools);
    const output_index = step.part.index;
    const events = item
      .events(step)
      .map(([type, fields]) => [type, { item_id: item.id, ...fields }] as [string, object]);
    if (step.type === 'open') events.unshift(['output_item.added', { item: item.render('in_progress', true) }]);
    if (step.type === 'close') {
      events.push(['output_item.done', { item: item.render(step.part.cut ? 'incomplete' : 'completed') }]);
    }
    return events.map(([type, fields]) => frame(`response.${type}`, { output_index, ...fields })).join('');
  }

  /** OpenAI's error event is flat and Open Responses' nested; Codex reads neither, only response.failed. */
  function fail(reply: Reply, error: GatewayError): string {
    const { code, message, param } = error;
    const failed = response('failed', outputOf(reply, reply.open, 'incomplete'), { error: { code, message } });
    const flatAndNested = { code, message, param, ...errorBody(error, 'openai') };
    return frame('error', flatAndNested) + frame('response.failed', { response: failed }) + DONE;
  }

  const progress = (type: string, output: object[]): string =>
    frame(type, { response: response('in_progress', output) });

  return {
    whole,
    stream: {
      begin: () => progress('response.created', []) + progress('response.in_progress', []),
      step: stepFrames,
      keepAlive: (reply) =>
        ++keepAlives % KEEP_ALIVES_PER_EVENT
          ? KEEP_ALIVE
          : progress('response.in_progress', outputOf(reply, reply.open, 'in_progress')),
      end: (reply, ending) =>
        frame(INCOMPLETE[ending.reason] ? 'response.incomplete' : 'response.completed', {
          response: whole(reply, ending),
        }) + DONE,
      fail,
    },
  };
}
