import { unsupported } from './failure.ts';

const MAX_COPIED_VALUES = 100_000;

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
export function inlineRefs(root: Schema): Schema {
  let copied = 0;
  const expand = (node: unknown, within: readonly string[]): unknown => {
    if (within.length && ++copied > MAX_COPIED_VALUES) throw unsupported('tools', "a tool's $ref expands too far");
    if (Array.isArray(node)) return node.map((item) => expand(item, within));
    if (!isObject(node)) return node;
    const fields = Object.fromEntries(Object.entries(node).map(([key, value]) => [key, expand(value, within)]));
    const { $ref, ...siblings } = fields;
    if (typeof $ref !== 'string' || !$ref.startsWith('#/') || within.includes($ref)) return fields;
    const target = lookUp(root, $ref);
    return isObject(target) ? { ...(expand(target, [...within, $ref]) as Schema), ...siblings } : fields;
  };
  return expand(root, []) as Schema;
}
