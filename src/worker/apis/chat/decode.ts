import * as z from 'zod';
import type { GenerateTask, RunMessage } from '../../../protocol/run.ts';
import {
  functionFields,
  ImageUrl,
  messageOf,
  type Piece,
  Role,
  ToolChoice,
  ToolName,
  textPart,
  toolOf,
} from '../common/content.ts';
import type { Body, DecodedRequest } from '../common/decoded.ts';
import { generationFields, Stop, samplingOf, TokenLimit } from '../common/sampling.ts';
import {
  harmless,
  isObject,
  JsonObject,
  list,
  listOrText,
  maybe,
  readFields,
  refused,
  typedByDefault,
} from '../common/schema.ts';
import { thinkingFields, thinkingOf } from '../common/thinking.ts';

const Part = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string() }).transform(({ text }): Piece => ({ text })),
  z.object({ type: z.literal('refusal'), refusal: z.string() }).transform(({ refusal }): Piece => ({ text: refusal })),
  z
    .object({
      type: z.literal('image_url'),
      image_url: z.preprocess((image) => (isObject(image) ? image.url : image), ImageUrl),
    })
    .transform(({ image_url }): Piece => ({ image: image_url })),
]);

/** A tool or a call of one, of which only functions can be served. */
function aFunction<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const schema = z.discriminatedUnion('type', [z.object({ type: z.literal('function'), ...shape })]);
  return typedByDefault('function', schema) as z.ZodType<z.output<z.ZodObject<Shape>>>;
}

const ToolCall = aFunction({ id: z.string(), function: z.object({ name: ToolName, arguments: z.string() }) });

const Message = z
  .object({
    role: z.union([Role, z.literal('tool')], 'expected system, developer, user, assistant or tool'),
    content: maybe(listOrText(Part, textPart)),
    reasoning_content: maybe(z.string()),
    reasoning: maybe(z.string()),
    tool_calls: maybe(list(ToolCall)),
    tool_call_id: maybe(z.string()),
    function_call: refused('use tool_calls'),
    audio: refused('this model takes no audio'),
  })
  .refine(({ role, content }) => content || role === 'assistant', { path: ['content'], error: 'it is required' })
  .transform(({ role, content = [], tool_calls = [], ...rest }): RunMessage => {
    const calls = tool_calls.map(({ id, function: called }) => ({ call: { id, ...called } }));
    const reasoning = rest.reasoning_content ?? rest.reasoning;
    return messageOf(role, [{ reasoning }, ...content, ...calls], rest.tool_call_id);
  });

export const ResponseFormat = maybe(
  z.discriminatedUnion('type', [
    z.object({ type: z.literal('text') }).transform(() => undefined),
    z
      .object({ type: z.literal('json_object'), schema: maybe(JsonObject) })
      .transform(({ schema }) => schema ?? ('json' as const)),
    z
      .object({ type: z.literal('json_schema'), json_schema: z.object({ schema: maybe(JsonObject) }) })
      .transform(({ json_schema }) => json_schema.schema ?? ('json' as const)),
  ]),
);

export const StreamOptions = maybe(z.object({ include_usage: maybe(z.boolean()) }));

const ChatRequest = z.object({
  ...generationFields,
  ...thinkingFields,
  ...harmless('prediction', 'verbosity'),
  messages: list(Message).refine((messages) => messages.length > 0, 'give at least one message'),
  tools: maybe(list(aFunction({ function: z.object(functionFields) }))),
  tool_choice: ToolChoice,
  parallel_tool_calls: maybe(z.boolean()),
  response_format: ResponseFormat,
  max_tokens: TokenLimit,
  max_completion_tokens: TokenLimit,
  stop: Stop,
  stream_options: StreamOptions,
  functions: refused('use tools'),
  function_call: refused('use tool_choice'),
  audio: refused('this model writes only text'),
  modalities: refused(
    'this model writes only text',
    (kinds) => Array.isArray(kinds) && kinds.every((kind) => kind === 'text'),
  ),
  web_search_options: refused('this model cannot search the web', () => false),
});

export interface ChatCall extends DecodedRequest<GenerateTask> {
  readonly includeUsage: boolean;
}

export function decodeChat(body: Body): ChatCall {
  const { fields, ignored } = readFields(ChatRequest, body);
  const { think, param } = thinkingOf(fields);
  const tools = fields.tool_choice === 'none' ? [] : (fields.tools ?? []);
  return {
    task: {
      kind: 'generate',
      messages: fields.messages,
      tools: tools.length ? tools.map((tool) => toolOf(tool.function)) : undefined,
      format: fields.response_format,
      think,
      sampling: samplingOf(fields, fields.max_completion_tokens ?? fields.max_tokens, fields.stop),
    },
    params: { think: param, format: 'response_format' },
    ignored,
    oneToolCall: fields.parallel_tool_calls === false,
    includeUsage: fields.stream_options?.include_usage === true,
  };
}
