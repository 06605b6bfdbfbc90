export interface DemoCall {
  id: string;
  created: number;
  inputTokens: number;
  includeUsage: boolean;
}

export type DemoEvent = { type?: string; [field: string]: unknown } | '[DONE]';

interface DemoReply {
  whole: unknown;
  events: DemoEvent[];
}

/** The demo's tokens are words. */
export const wordsOf = (text: string): string[] => text.split(/(?= )/);

const TEXT = "Hello from IOP's demo provider. No model wrote this: run `iop init` to serve your own.";
const WORDS = wordsOf(TEXT);
const model = 'demo';

function completionUsage({ inputTokens }: DemoCall): Record<string, number> {
  return { prompt_tokens: inputTokens, completion_tokens: WORDS.length, total_tokens: inputTokens + WORDS.length };
}

/** The stream of Chat and of Completions, which differ only in what a choice holds. */
function choiceChunks(call: DemoCall, head: object, choices: object[]): DemoEvent[] {
  const chunks = choices.map((choice, index) => ({
    ...head,
    choices: [{ index: 0, ...choice, finish_reason: index === choices.length - 1 ? 'stop' : null }],
  }));
  return [...chunks, ...(call.includeUsage ? [{ ...head, choices: [], usage: completionUsage(call) }] : []), '[DONE]'];
}

function chat(call: DemoCall): DemoReply {
  const head = { id: `chatcmpl-${call.id}`, created: call.created, model };
  const choices = [{ index: 0, message: { role: 'assistant', content: TEXT }, finish_reason: 'stop' }];
  const deltas = [{ role: 'assistant', content: '' }, ...WORDS.map((content) => ({ content })), {}];
  return {
    whole: { ...head, object: 'chat.completion', choices, usage: completionUsage(call) },
    events: choiceChunks(
      call,
      { ...head, object: 'chat.completion.chunk' },
      deltas.map((delta) => ({ delta })),
    ),
  };
}

function completions(call: DemoCall): DemoReply {
  const head = { id: `cmpl-${call.id}`, object: 'text_completion', created: call.created, model };
  return {
    whole: { ...head, choices: [{ index: 0, text: TEXT, finish_reason: 'stop' }], usage: completionUsage(call) },
    events: choiceChunks(
      call,
      head,
      [...WORDS, ''].map((text) => ({ text })),
    ),
  };
}

function responses({ id, created, inputTokens }: DemoCall): DemoReply {
  const part = { type: 'output_text', text: TEXT, annotations: [] };
  const item = { id: `msg_${id}`, type: 'message', role: 'assistant', status: 'completed', content: [part] };
  const usage = { input_tokens: inputTokens, output_tokens: WORDS.length, total_tokens: inputTokens + WORDS.length };
  const head = { id: `resp_${id}`, object: 'response', created_at: created, model };
  const whole = { ...head, status: 'completed', output: [item], usage };
  const place = { item_id: item.id, output_index: 0, content_index: 0 };
  const events = [
    { type: 'response.created', response: { ...head, status: 'in_progress', output: [] } },
    { type: 'response.output_item.added', output_index: 0, item: { ...item, status: 'in_progress', content: [] } },
    { type: 'response.content_part.added', ...place, part: { ...part, text: '' } },
    ...WORDS.map((delta) => ({ type: 'response.output_text.delta', ...place, delta })),
    { type: 'response.output_text.done', ...place, text: TEXT },
    { type: 'response.content_part.done', ...place, part },
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: whole },
  ];
  return { whole, events: events.map((event, sequence_number) => ({ ...event, sequence_number })) };
}

function messages({ id, inputTokens }: DemoCall): DemoReply {
  const head = { id: `msg_${id}`, type: 'message', role: 'assistant', model, stop_sequence: null };
  const usage = { input_tokens: inputTokens, output_tokens: WORDS.length };
  const opening = { ...head, content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } };
  return {
    whole: { ...head, content: [{ type: 'text', text: TEXT }], stop_reason: 'end_turn', usage },
    events: [
      { type: 'message_start', message: opening },
      { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
      ...WORDS.map((text) => ({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } })),
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: { stop_reason: 'end_turn', stop_sequence: null }, usage },
      { type: 'message_stop' },
    ],
  };
}

/** By path under /v1. */
export const DEMO_REPLIES: ReadonlyMap<string, (call: DemoCall) => DemoReply> = new Map([
  ['chat/completions', chat],
  ['completions', completions],
  ['responses', responses],
  ['messages', messages],
]);
