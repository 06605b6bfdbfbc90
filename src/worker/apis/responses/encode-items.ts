import { argumentsOf } from '../common/encoder.ts';
import type { Part, Step } from '../common/reply.ts';
import { REASONING_ID_PREFIX, type ResponsesCall } from './decode.ts';

export type ItemStatus = 'in_progress' | 'completed' | 'incomplete';

/** An event's name, less "response.", and its fields. */
type Event = [type: string, fields: object];

/** One output item: what it looks like now, and the events inside it for each step. */
interface Item {
  readonly id: string;
  /** With `empty`, as first announced: before its content part. */
  render(status: ItemStatus, empty?: boolean): object;
  events(step: Step): Event[];
}

function messageItem(part: Part, id: string): Item {
  const content = (): object => ({ type: 'output_text', text: part.text, annotations: [], logprobs: [] });
  const at = { content_index: 0 };
  return {
    id,
    render: (status, empty) => ({ id, type: 'message', role: 'assistant', status, content: empty ? [] : [content()] }),
    events(step) {
      if (step.type === 'open') return [['content_part.added', { ...at, part: content() }]];
      if (step.type === 'delta') return [['output_text.delta', { ...at, delta: step.delta, logprobs: [] }]];
      return [
        ['output_text.done', { ...at, text: part.text, logprobs: [] }],
        ['content_part.done', { ...at, part: content() }],
      ];
    },
  };
}

/** Reasoning goes out as a summary: the raw reasoning events have two spellings, and each breaks some client. */
function reasoningItem(part: Part, id: string): Item {
  const summary = (): object => ({ type: 'summary_text', text: part.text });
  const at = { summary_index: 0 };
  return {
    id,
    render: (_, empty) => ({ id, type: 'reasoning', summary: empty ? [] : [summary()] }),
    events(step) {
      if (step.type === 'open') return [['reasoning_summary_part.added', { ...at, part: summary() }]];
      if (step.type === 'delta') return [['reasoning_summary_text.delta', { ...at, delta: step.delta }]];
      return [
        ['reasoning_summary_text.done', { ...at, text: part.text }],
        ['reasoning_summary_part.done', { ...at, part: summary() }],
      ];
    },
  };
}

const FUNCTION_CALL = { prefix: 'fc_', type: 'function_call', field: 'arguments', event: 'function_call_arguments' };
const CUSTOM_CALL = { prefix: 'ctc_', type: 'custom_tool_call', field: 'input', event: 'custom_tool_call_input' };

function callItem(part: Part & { type: 'tool_call' }, suffix: string, tools: ResponsesCall['tools']): Item {
  const { name = part.name, namespace, custom } = tools.get(part.name)?.origin ?? {};
  const { prefix, type, field, event } = custom ? CUSTOM_CALL : FUNCTION_CALL;
  const id = prefix + suffix;
  const input = custom && argumentsOf(part.text).input;
  const value = typeof input === 'string' ? input : part.text;
  return {
    id,
    render: (status) => ({ id, type, status, call_id: part.id, name, namespace, [field]: value }),
    events(step) {
      if (step.type === 'open') return [];
      return [
        step.type === 'delta' ? [`${event}.delta`, { delta: value }] : [`${event}.done`, { name, [field]: value }],
      ];
    },
  };
}

export function itemOf(part: Part, replyId: string, tools: ResponsesCall['tools']): Item {
  const suffix = `${replyId}_${part.index}`;
  if (part.type === 'tool_call') return callItem(part, suffix, tools);
  return part.type === 'text' ? messageItem(part, `msg_${suffix}`) : reasoningItem(part, REASONING_ID_PREFIX + suffix);
}
