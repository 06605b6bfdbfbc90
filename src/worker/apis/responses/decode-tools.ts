import * as z from 'zod';
import type { RunTool } from '../../../protocol/run.ts';
import { functionFields, ToolName, toolOf } from '../common/content.ts';
import { because, invalidParameter, list, maybe } from '../common/schema.ts';

/** How the caller knows a tool that the backend sees as a plain function. */
export interface ToolOrigin {
  readonly name: string;
  readonly namespace?: string;
  /** It takes free text, which the backend passes as the argument `input`. */
  readonly custom: boolean;
}

export interface OfferedTool {
  readonly tool: RunTool;
  readonly origin: ToolOrigin;
}

export const flatName = (name: string, namespace?: string): string => (namespace ? `${namespace}__${name}` : name);

const FunctionTool = z
  .object({ type: z.literal('function'), ...functionFields })
  .transform((tool): OfferedTool[] => [{ tool: toolOf(tool), origin: { name: tool.name, custom: false } }]);

const CustomTool = z
  .object({
    type: z.literal('custom'),
    name: functionFields.name,
    description: functionFields.description,
    format: maybe(z.object({ definition: maybe(z.string()) })),
  })
  .transform(({ name, description, format }): OfferedTool[] => {
    const grammar = format?.definition && `Text that matches this grammar:\n${format.definition}`;
    const input = { type: 'string', description: grammar };
    const parameters = { type: 'object', properties: { input }, required: ['input'] };
    return [{ tool: { name, description, parameters }, origin: { name, custom: true } }];
  });

const Namespace = z
  .object({
    type: z.literal('namespace'),
    name: ToolName,
    tools: list(z.discriminatedUnion('type', [FunctionTool, CustomTool])),
  })
  .transform(({ name: namespace, tools }) =>
    tools.flat().map(
      ({ tool, origin }): OfferedTool => ({
        tool: { ...tool, name: flatName(tool.name, namespace) },
        origin: { ...origin, namespace },
      }),
    ),
  );

/** Codex offers this to every model, always with `external_web_access`. Anyone else has asked for a search. */
const WebSearch = z
  .object({ type: z.literal('web_search'), external_web_access: maybe(z.boolean()) })
  .refine((tool) => tool.external_web_access !== undefined, because('this model cannot search the web'))
  .transform((): OfferedTool[] => []);

export const Tools = list(z.discriminatedUnion('type', [FunctionTool, CustomTool, Namespace, WebSearch])).transform(
  (tools) => tools.flat(),
);

/** Tools by the name that the backend sees. A later definition of a tool replaces an earlier one. */
export function byFlatName(offered: readonly OfferedTool[]): Map<string, OfferedTool> {
  const tools = new Map<string, OfferedTool>();
  for (const entry of offered) {
    const earlier = tools.get(entry.tool.name);
    if (earlier && earlier.origin.namespace !== entry.origin.namespace) {
      throw invalidParameter('tools', 'two tools have one name once written as namespace__name');
    }
    tools.set(entry.tool.name, entry);
  }
  return tools;
}
