import * as z from 'zod';
import type { GenerateTask, RunEvent, RunEventOf, RunRequest } from '../../protocol/run.ts';
import { table } from '../../protocol/validate.ts';
import { CommandLine, type Launch, NETWORK_ENV, programSettings, runConfined } from './confined.ts';
import { RunFailure } from './failure.ts';
import { knownLines } from './json-lines.ts';
import { limitText } from './limit-text.ts';
import { promptText, textTask } from './prompt.ts';

export const ClaudeBackend = table({
  adapter: z.literal('claude'),
  command: CommandLine.default(['claude']).describe('How to start Claude Code.'),
  model: z.string().min(1).optional().describe("Claude Code's --model; its own default if left out."),
  ...programSettings,
});
type ClaudeBackend = z.output<typeof ClaudeBackend>;

/** Earlier versions ignore `client_composed`, and would read the files that a prompt names with @. */
const OLDEST_VERSION = '2.1.248';

const FLAGS = [
  ...['-p', '--input-format', 'stream-json', '--output-format', 'stream-json'],
  ...['--verbose', '--include-partial-messages', '--no-session-persistence'],
  ...['--tools', '', '--disallowedTools', 'mcp__*', '--strict-mcp-config', '--disable-slash-commands', '--safe-mode'],
];

const LOGIN_ENV = [
  'ANTHROPIC_API_KEY',
  'ANTHROPIC_AUTH_TOKEN',
  'ANTHROPIC_BASE_URL',
  'CLAUDE_CODE_OAUTH_TOKEN',
  'CLAUDE_CONFIG_DIR',
];

const Usage = z.object({
  input_tokens: z.int().nullish(),
  cache_read_input_tokens: z.int().nullish(),
  cache_creation_input_tokens: z.int().nullish(),
  output_tokens: z.int().nullish(),
  output_tokens_details: z.object({ thinking_tokens: z.int().nullish() }).nullish(),
});
type Usage = z.output<typeof Usage>;

const Result = z.object({
  type: z.literal('result'),
  subtype: z.string(),
  is_error: z.boolean().optional(),
  result: z.string().optional(),
  errors: z.array(z.string()).optional(),
  api_error_status: z.int().nullish(),
  terminal_reason: z.string().nullish(),
  stop_reason: z.string().nullish(),
  structured_output: z.unknown().optional(),
  usage: Usage.optional(),
});
type Result = z.output<typeof Result>;

const Line = z.discriminatedUnion('type', [
  z.object({ type: z.literal('system'), subtype: z.literal('init'), claude_code_version: z.string() }),
  z.object({
    type: z.literal('stream_event'),
    parent_tool_use_id: z.null().optional(),
    event: z.object({
      message: z.object({ usage: Usage.optional() }).optional(),
      delta: z
        .object({ text: z.string().optional(), thinking: z.string().optional(), stop_reason: z.string().nullish() })
        .optional(),
      usage: Usage.optional(),
    }),
  }),
  Result,
]);

function launch(backend: ClaudeBackend, task: GenerateTask): Launch {
  const system = task.messages.filter(({ role }) => role === 'system').map(({ text }) => text);
  const turns = task.messages.filter(({ role }) => role !== 'system');
  const images = turns.flatMap(({ images = [] }) => images);
  const text = promptText(turns);
  const content = [
    ...images.map((image) => ({ type: 'image', source: { type: 'base64', ...image } })),
    ...(text || !images.length ? [{ type: 'text', text }] : []),
  ];
  const message = { type: 'user', message: { role: 'user', content }, parent_tool_use_id: null, client_composed: true };
  return {
    stdin: `${JSON.stringify(message)}\n`,
    args: async (file) => [
      ...FLAGS,
      // Always given, since the default prompt is a coding agent's.
      ...['--system-prompt-file', await file('system.txt', system.join('\n\n') || 'You are a helpful assistant.')],
      ...(backend.model ? ['--model', backend.model] : []),
      ...(typeof task.think === 'string' ? ['--effort', task.think] : []),
      ...(task.format
        ? ['--json-schema', JSON.stringify(task.format === 'json' ? { type: 'object' } : task.format)]
        : []),
    ],
    passEnv: [...LOGIN_ENV, ...NETWORK_ENV],
    env: {
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
      ...(task.sampling?.max_tokens && { CLAUDE_CODE_MAX_OUTPUT_TOKENS: `${task.sampling.max_tokens}` }),
      ...(task.think === false && { MAX_THINKING_TOKENS: '0' }),
    },
  };
}

function usageEvent(usage: Usage = {}): RunEventOf<'usage'> {
  const cached = usage.cache_read_input_tokens ?? undefined;
  const fresh = usage.input_tokens ?? undefined;
  return {
    type: 'usage',
    input: fresh === undefined ? undefined : fresh + (cached ?? 0) + (usage.cache_creation_input_tokens ?? 0),
    cached,
    cacheWrite: usage.cache_creation_input_tokens ?? undefined,
    output: usage.output_tokens ?? undefined,
    // Claude Code fills in 0 when the API gave no figure.
    reasoning: usage.output_tokens_details?.thinking_tokens || undefined,
  };
}

function failureOf(result: Result): RunFailure {
  const message = `Claude Code: ${result.errors?.join(' ') || result.result || result.subtype}`;
  if (result.terminal_reason === 'prompt_too_long') return new RunFailure('context_length_exceeded', message);
  return new RunFailure([429, 529].includes(result.api_error_status ?? 0) ? 'overloaded' : 'run_failed', message);
}

const restarted = (): RunFailure => new RunFailure('run_failed', "Claude Code's reply broke off and began again.");

/** What the result holds beyond the text already streamed. */
function remainder(result: Result, task: GenerateTask, streamed: string): string {
  if (task.format) {
    if (result.structured_output !== undefined) return JSON.stringify(result.structured_output);
    throw new RunFailure('run_failed', 'Claude Code gave no structured output.');
  }
  const whole = result.result ?? '';
  if (whole.startsWith(streamed)) return whole.slice(streamed.length);
  // The result repeats only the last of several text blocks.
  if (streamed.trimEnd().endsWith(whole.trim())) return '';
  throw restarted();
}

async function* answer(backend: ClaudeBackend, task: GenerateTask, signal: AbortSignal): AsyncGenerator<RunEvent> {
  let streamed = '';
  let opening: Usage | undefined;
  for await (const line of knownLines(Line, runConfined(backend, launch(backend, task), signal))) {
    if (line.type === 'system') {
      if (line.claude_code_version.localeCompare(OLDEST_VERSION, 'en', { numeric: true }) >= 0) continue;
      throw new RunFailure('run_failed', `The runner needs Claude Code ${OLDEST_VERSION} or later.`);
    }
    if (line.type === 'result') {
      if (line.is_error || line.subtype !== 'success') throw failureOf(line);
      yield usageEvent(line.usage);
      yield { type: 'text', delta: remainder(line, task, streamed) };
      yield { type: 'finish', reason: line.stop_reason === 'max_tokens' ? 'length' : 'stop' };
      return;
    }
    const { message, delta, usage } = line.event;
    if (message && streamed) throw restarted();
    opening = message?.usage ?? opening;
    if (delta?.thinking && task.think !== false) yield { type: 'reasoning', delta: delta.thinking };
    if (delta?.text && !task.format) {
      streamed += delta.text;
      yield { type: 'text', delta: delta.text };
    }
    // Left alone, Claude Code would go on past the limit with further requests.
    if (delta?.stop_reason === 'max_tokens' || delta?.stop_reason === 'refusal') {
      yield usageEvent({ ...opening, output_tokens: usage?.output_tokens });
      yield { type: 'finish', reason: delta.stop_reason === 'refusal' ? 'content_filter' : 'length' };
      return;
    }
  }
  throw new RunFailure('run_failed', 'Claude Code ended without a result.');
}

export function runClaude(
  backend: ClaudeBackend,
  asked: RunRequest['task'],
  signal: AbortSignal,
): AsyncIterable<RunEvent> {
  const task = textTask(asked);
  return limitText(answer(backend, task, signal), { stop: task.sampling?.stop });
}
