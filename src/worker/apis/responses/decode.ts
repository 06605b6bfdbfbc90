import * as z from 'zod';
import type { GenerateTask, RunMessage } from '../../../protocol/run.ts';
import { ImageUrl, messageOf, type Piece, Role, ToolChoice, ToolName, textPart } from '../common/content.ts';
import type { Body, DecodedRequest } from '../common/decoded.ts';
import { generationFields, samplingOf, TokenLimit } from '../common/sampling.ts';
import {
  because,
  harmless,
  invalidParameter,
  JsonObject,
  list,
  listOrText,
  maybe,
  readFields,
  refused,
  typedByDefault,
} from '../common/schema.ts';
import { thinkingFields, thinkingOf } from '../common/thinking.ts';
import { byFlatName, flatName, type OfferedTool, Tools } from './decode-tools.ts';

export const REASONING_ID_PREFIX = 'rs_';

const NOTHING_STORED = 'this model stores no responses; send the whole conversation in input';

const Part = z.discriminatedUnion('type', [
  z
    .object({ type: z.enum(['input_text', 'output_text', 'text']), text: z.string() })
    .transform(({ text }): Piece => ({ text })),
  z.object({ type: z.literal('refusal'), refusal: z.string() }).transform(({ refusal }): Piece => ({ text: refusal })),
  z
    .object({ type: z.literal('input_image'), file_id: refused('IOP stores no files'), image_url: ImageUrl })
    .transform(({ image_url }): Piece => ({ image: image_url })),
]);

const Content = listOrText(Part, textPart);
const Texts = maybe(list(z.object({ text: z.string() })));

/** What one input item adds: part of a turn, or more tools. */
interface Entry {
  readonly turn?: { role: RunMessage['role']; pieces: Piece[]; answers?: string };
  readonly tools?: OfferedTool[];
}

const assistant = (pieces: Piece[]): Entry => ({ turn: { role: 'assistant', pieces } });

const called = { call_id: z.string(), name: ToolName, namespace: maybe(ToolName.or(z.literal(''))) };

const callEntry = ({ call_id, name, namespace }: z.output<z.ZodObject<typeof called>>, json: string): Entry =>
  assistant([{ call: { id: call_id, name: flatName(name, namespace), arguments: json } }]);

const Item = z.discriminatedUnion('type', [
  z
    .object({ type: z.literal('message'), role: Role, content: Content })
    .transform(({ role, content }): Entry => ({ turn: { role, pieces: content } })),
  z
    .object({ type: z.literal('reasoning'), summary: Texts, content: Texts })
    .transform(({ summary = [], content }) =>
      assistant((content?.length ? content : summary).map(({ text }) => ({ reasoning: text }))),
    ),
  z
    .object({ type: z.literal('function_call'), ...called, arguments: z.string() })
    .transform((call) => callEntry(call, call.arguments)),
  z
    .object({ type: z.literal('custom_tool_call'), ...called, input: z.string() })
    .transform((call) => callEntry(call, JSON.stringify({ input: call.input }))),
  z
    .object({ type: z.enum(['function_call_output', 'custom_tool_call_output']), call_id: z.string(), output: Content })
    .transform(({ call_id, output }): Entry => ({ turn: { role: 'tool', pieces: output, answers: call_id } })),
  z.object({ type: z.literal('additional_tools'), tools: Tools }).transform(({ tools }): Entry => ({ tools })),
  // The Vercel AI SDK refers to earlier output by id. Past reasoning can be done without; a past answer cannot.
  z
    .object({ type: z.literal('item_reference'), id: z.string() })
    .refine(
      ({ id }) => id.startsWith(REASONING_ID_PREFIX),
      because('no item is stored; send it whole (Vercel AI SDK: providerOptions.openai.store = false)'),
    )
    .transform((): Entry => ({})),
]);

const Format = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text') }).transform(() => undefined),
  z.object({ type: z.literal('json_object') }).transform(() => 'json' as const),
  z.object({ type: z.literal('json_schema'), schema: JsonObject }).transform(({ schema }) => schema),
]);

const ResponsesRequest = z.object({
  ...generationFields,
  ...thinkingFields,
  ...harmless('truncation', 'max_tool_calls', 'client_metadata', 'context_management'),
  previous_response_id: refused(NOTHING_STORED),
  conversation: refused(NOTHING_STORED),
  background: refused('this model stores no responses, so none can be fetched later'),
  prompt: refused('IOP stores no prompts; use instructions'),
  include: refused(
    'this model gives no log probabilities',
    (names) => !(Array.isArray(names) && names.includes('message.output_text.logprobs')),
  ),
  instructions: maybe(z.string()),
  input: listOrText(typedByDefault('message', Item), (content) => ({ role: 'user', content })),
  tools: maybe(Tools),
  tool_choice: ToolChoice,
  parallel_tool_calls: maybe(z.boolean()),
  text: maybe(z.object({ format: maybe(Format) })),
  max_output_tokens: TokenLimit,
});

/** An assistant's turn comes as several items: its reasoning, its text and each call. */
function conversationOf(entries: readonly Entry[]): RunMessage[] {
  const turns: NonNullable<Entry['turn']>[] = [];
  for (const { turn } of entries) {
    if (!turn || (turn.role === 'assistant' && !turn.pieces.length)) continue;
    const last = turns.at(-1);
    if (turn.role !== 'assistant' || last?.role !== 'assistant') turns.push(turn);
    else for (const piece of turn.pieces) last.pieces.push(piece);
  }
  return turns.map(({ role, pieces, answers }) => messageOf(role, pieces, answers));
}

export interface ResponsesCall extends DecodedRequest<GenerateTask> {
  readonly tools: ReadonlyMap<string, OfferedTool>;
  /** A response repeats its request's settings. */
  readonly body: Body;
}

export function decodeResponses(body: Body): ResponsesCall {
  const { fields, ignored } = readFields(ResponsesRequest, body);
  const { think, param } = thinkingOf(fields);
  const messages = conversationOf(fields.input);
  if (!messages.length) throw invalidParameter('input', 'give at least one message');
  if (fields.instructions) messages.unshift({ role: 'system', text: fields.instructions });
  const offered = [...(fields.tools ?? []), ...fields.input.flatMap(({ tools = [] }) => tools)];
  const tools = byFlatName(fields.tool_choice === 'none' ? [] : offered);
  return {
    task: {
      kind: 'generate',
      messages,
      tools: tools.size ? Array.from(tools.values(), ({ tool }) => tool) : undefined,
      format: fields.text?.format,
      think,
      sampling: samplingOf(fields, fields.max_output_tokens),
    },
    params: { think: param, format: 'text.format', messages: 'input' },
    ignored,
    oneToolCall: fields.parallel_tool_calls === false,
    tools,
    body,
  };
}
