import * as z from 'zod';
import type { GenerateTask, RunMessage } from '../../../protocol/run.ts';
import {
  Base64,
  functionFields,
  messageOf,
  NO_FETCHING,
  NO_FORCED_CALL,
  type Piece,
  ToolName,
  textPart,
  toolOf,
} from '../common/content.ts';
import type { Body, DecodedRequest } from '../common/decoded.ts';
import { generationFields, Stop, samplingOf, TokenLimit } from '../common/sampling.ts';
import {
  because,
  harmless,
  JsonObject,
  list,
  listOrText,
  maybe,
  readFields,
  refused,
  typedByDefault,
} from '../common/schema.ts';
import { EffortName, thinkingFields, thinkingOf } from '../common/thinking.ts';

/** Claude Code opens `system` with this for Anthropic's servers. It differs by conversation, and spoils prefix caches. */
const ATTRIBUTION = /^x-anthropic-billing-header:.*$/;

const Tool = typedByDefault(
  'custom',
  z.discriminatedUnion('type', [
    z.object({
      type: z.literal('custom'),
      name: functionFields.name,
      description: functionFields.description,
      input_schema: functionFields.parameters,
      defer_loading: maybe(z.boolean()),
    }),
  ]),
);
type Tool = z.output<typeof Tool>;

interface Block extends Piece {
  /** A tool that is on offer, or is not, from this block on. */
  readonly change?: { name: string; offered: boolean; definition?: Tool };
  readonly result?: { id: string; blocks: Block[] };
}

const Text = z.object({ type: z.literal('text'), text: z.string() }).transform(({ text }): Block => ({ text }));

const Image = z
  .object({
    type: z.literal('image'),
    source: z
      .looseObject({ type: z.string() })
      .refine(({ type }) => type === 'base64', because(NO_FETCHING))
      .pipe(z.object({ type: z.string(), media_type: z.string(), data: Base64 })),
  })
  .transform(({ source: { media_type, data } }): Block => ({ image: { media_type, data } }));

const ToolReference = z
  .object({ type: z.literal('tool_reference'), tool_name: z.string() })
  .transform(({ tool_name: name }): Block => ({ text: `${name} can now be called.`, change: { name, offered: true } }));

const ToolChange = z
  .object({
    type: z.enum(['tool_addition', 'tool_removal']),
    tool: z.discriminatedUnion('type', [
      z.object({ type: z.literal('tool_reference'), name: z.string() }),
      z
        .object({ type: z.literal('tool_definition'), definition: Tool })
        .transform(({ definition }) => ({ name: definition.name, definition })),
    ]),
  })
  .transform(({ type, tool }): Block => ({ change: { ...tool, offered: type === 'tool_addition' } }));

const ToolResult = z
  .object({
    type: z.literal('tool_result'),
    tool_use_id: z.string(),
    content: maybe(listOrText(z.discriminatedUnion('type', [Text, Image, ToolReference]), textPart)),
    is_error: maybe(z.boolean()),
  })
  .transform(
    ({ tool_use_id: id, content = [], is_error }): Block => ({
      result: { id, blocks: is_error ? [{ text: 'Error:' }, ...content] : content },
    }),
  );

const AnyBlock = z.discriminatedUnion('type', [
  Text,
  Image,
  ToolResult,
  ToolChange,
  z
    .object({ type: z.enum(['thinking', 'redacted_thinking']), thinking: maybe(z.string()) })
    .transform(({ thinking }): Block => ({ reasoning: thinking })),
  z
    .object({ type: z.literal('tool_use'), id: z.string(), name: ToolName, input: JsonObject })
    .transform(({ id, name, input }): Block => ({ call: { id, name, arguments: JSON.stringify(input) } })),
]);

const Turn = z.object({ role: z.enum(['user', 'assistant', 'system']), content: listOrText(AnyBlock, textPart) });
type Turn = z.output<typeof Turn>;

const Format = maybe(z.object({ schema: JsonObject }).transform(({ schema }) => schema));

const MessagesRequest = z.object({
  ...generationFields,
  ...thinkingFields,
  ...harmless('context_management', 'inference_geo', 'speed', 'diagnostics'),
  system: maybe(listOrText(Text, textPart)),
  messages: list(Turn).refine((turns) => turns.length > 0, 'give at least one message'),
  tools: maybe(list(Tool)),
  tool_choice: maybe(
    z
      .object({ type: z.string(), disable_parallel_tool_use: maybe(z.boolean()) })
      .refine(({ type }) => type === 'auto' || type === 'none', because(NO_FORCED_CALL)),
  ),
  output_config: maybe(z.object({ effort: EffortName, format: Format })),
  output_format: Format,
  max_tokens: TokenLimit,
  stop_sequences: Stop,
  mcp_servers: refused('this model calls no servers itself'),
  container: refused('this model has no container'),
  thread: refused('this model stores no threads; send the whole conversation in messages'),
});

/** Tool results sit inside a user's turn here, and are messages of their own to a backend. */
function messagesOf({ role, content }: Turn): RunMessage[] {
  const results = content.flatMap(({ result }) => (result ? [messageOf('tool', result.blocks, result.id)] : []));
  const hasMore = content.length === 0 || content.some(({ result, change }) => !result && !change);
  return hasMore ? [...results, messageOf(role, content)] : results;
}

/** A deferred tool stays hidden until the conversation brings it in. */
function toolsOnOffer(declared: readonly Tool[], turns: readonly Turn[]): Tool[] {
  const tools = new Map(declared.map((tool) => [tool.name, { tool, offered: !tool.defer_loading }]));
  for (const { change } of turns.flatMap(({ content }) => content.flatMap((block) => block.result?.blocks ?? block))) {
    const tool = change && (change.definition ?? tools.get(change.name)?.tool);
    if (tool) tools.set(tool.name, { tool, offered: change.offered });
  }
  return [...tools.values()].filter(({ offered }) => offered).map(({ tool }) => tool);
}

export function decodeMessages(body: Body): DecodedRequest<GenerateTask> {
  const { fields, ignored } = readFields(MessagesRequest, body);
  const { think, param } = thinkingOf(fields, fields.output_config?.effort);
  const system = messageOf('system', fields.system?.filter(({ text = '' }) => !ATTRIBUTION.test(text)) ?? []);
  const tools = fields.tool_choice?.type === 'none' ? [] : toolsOnOffer(fields.tools ?? [], fields.messages);
  return {
    task: {
      kind: 'generate',
      messages: [...(system.text ? [system] : []), ...fields.messages.flatMap(messagesOf)],
      tools: tools.length ? tools.map((tool) => toolOf({ ...tool, parameters: tool.input_schema })) : undefined,
      format: fields.output_config?.format ?? fields.output_format,
      think,
      sampling: samplingOf(fields, fields.max_tokens, fields.stop_sequences),
    },
    params: { think: param, format: fields.output_format ? 'output_format' : 'output_config.format' },
    ignored,
    oneToolCall: fields.tool_choice?.disable_parallel_tool_use === true,
  };
}
