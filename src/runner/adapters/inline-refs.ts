import type { RunTool } from '../../protocol/run.ts';
import { unsupported } from './failure.ts';

const MAX_COPIED_CHARS = 4 * 1024 * 1024;
const CHARS_PER_VALUE = 16;

type Schema = Record<string, unknown>;

const isObject = (value: unknown): value is Schema => typeof value === 'object' && value !== null;

function lookUp(root: Schema, ref: string): unknown {
  const steps = ref.split('/').slice(1);
  return steps.reduce<unknown>(
    (node, step) => (isObject(node) ? node[step.replaceAll('~1', '/').replaceAll('~0', '~')] : undefined),
    root,
  );
}

/**
 * Replaces each local `$ref` with what it points at. Ollama drops `$ref` from a tool's properties, which would hide
 * every nested Pydantic model. A definition that holds itself is expanded once.
 */
export function inlineRefs(tools: readonly RunTool[]): RunTool[] {
  let copiedChars = 0;
  const expand = (root: Schema, node: unknown, within: readonly string[], key = ''): unknown => {
    if (within.length) copiedChars += CHARS_PER_VALUE + key.length + (typeof node === 'string' ? node.length : 0);
    if (copiedChars > MAX_COPIED_CHARS) throw unsupported('tools', 'their $ref entries expand to over 4 MiB');
    if (Array.isArray(node)) return node.map((item) => expand(root, item, within));
    if (!isObject(node)) return node;
    const entries = Object.entries(node).map(([name, value]) => [name, expand(root, value, within, name)]);
    const fields: Schema = Object.fromEntries(entries);
    const { $ref, ...siblings } = fields;
    if (typeof $ref !== 'string' || !$ref.startsWith('#/') || within.includes($ref)) return fields;
    const target = lookUp(root, $ref);
    return isObject(target) ? { ...(expand(root, target, [...within, $ref]) as Schema), ...siblings } : fields;
  };
  return tools.map((tool) => ({ ...tool, parameters: expand(tool.parameters, tool.parameters, []) as Schema }));
}
