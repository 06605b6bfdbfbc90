import * as z from 'zod';
import type { GenerateTask, RunEvent, RunRequest } from '../../protocol/run.ts';
import { table } from '../../protocol/validate.ts';
import { CommandLine, type Launch, NETWORK_ENV, programSettings, runConfined } from './confined.ts';
import { RunFailure, unsupported } from './failure.ts';
import { knownLines } from './json-lines.ts';
import { limitText } from './limit-text.ts';
import { promptText, textTask } from './prompt.ts';

export const CodexBackend = table({
  adapter: z.literal('codex'),
  allow_host_access: z.literal(
    true,
    "Codex's tools cannot all be turned off, so a caller may be able to read this machine's files. " +
      'Run it in a container or as a separate user, and set allow_host_access = true',
  ),
  command: CommandLine.default(['codex']).describe('How to start Codex.'),
  model: z.string().min(1).optional().describe("Codex's --model; its own default if left out."),
  ...programSettings,
});
type CodexBackend = z.output<typeof CodexBackend>;

const FEATURES_OFF = ['shell_tool', 'view_image', 'multi_agent', 'apps', 'plugins', 'hooks', 'image_generation'];

const FLAGS = [
  ...['exec', '--json', '--sandbox', 'read-only', '--skip-git-repo-check'],
  ...['--ephemeral', '--ignore-user-config', '--ignore-rules'],
  ...['-c', 'approval_policy="never"', '-c', 'web_search="disabled"'],
  ...FEATURES_OFF.flatMap((feature) => ['-c', `features.${feature}=false`]),
];

const LOGIN_ENV = ['CODEX_API_KEY', 'CODEX_HOME', 'OPENAI_API_KEY', 'OPENAI_BASE_URL'];

const Line = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('item.completed'),
    item: z.object({ type: z.enum(['agent_message', 'reasoning']), text: z.string() }),
  }),
  z.object({
    type: z.literal('turn.completed'),
    usage: z
      .object({
        input_tokens: z.int(),
        cached_input_tokens: z.int(),
        cache_write_input_tokens: z.int(),
        output_tokens: z.int(),
        reasoning_output_tokens: z.int(),
      })
      .partial()
      .optional(),
  }),
  z.object({ type: z.literal('turn.failed'), error: z.object({ message: z.string() }) }),
]);

function launch(backend: CodexBackend, { messages, format, think }: GenerateTask): Launch {
  if (format === 'json') throw unsupported('format', 'Codex needs a JSON Schema');
  const images = messages.flatMap(({ images = [] }) => images);
  // Not every model of Codex's can stop thinking, or knows "max".
  const effort = think === false ? 'low' : think === true ? undefined : think === 'max' ? 'xhigh' : think;
  return {
    stdin: promptText(messages),
    args: async (file) => {
      const paths = await Promise.all(images.map(({ data }, n) => file(`image-${n}`, Buffer.from(data, 'base64'))));
      return [
        ...FLAGS,
        ...paths.map((path) => `--image=${path}`),
        ...(backend.model ? ['--model', backend.model] : []),
        ...(effort ? ['-c', `model_reasoning_effort="${effort}"`] : []),
        ...(format ? ['--output-schema', await file('schema.json', JSON.stringify(format))] : []),
        '-',
      ];
    },
    passEnv: [...LOGIN_ENV, ...NETWORK_ENV],
  };
}

async function* answer(backend: CodexBackend, task: GenerateTask, signal: AbortSignal): AsyncGenerator<RunEvent> {
  // Codex sends whole messages, and only the last is the answer.
  let last = '';
  let separator = '';
  for await (const line of knownLines(Line, runConfined(backend, launch(backend, task), signal))) {
    if (line.type === 'turn.failed') {
      const { message } = line.error;
      throw new RunFailure(
        /context window/.test(message) ? 'context_length_exceeded' : 'run_failed',
        `Codex: ${message}`,
      );
    }
    if (line.type === 'turn.completed') {
      const { input_tokens, output_tokens, cached_input_tokens, reasoning_output_tokens } = line.usage ?? {};
      yield {
        type: 'usage',
        input: input_tokens,
        output: output_tokens,
        cached: cached_input_tokens,
        cacheWrite: line.usage?.cache_write_input_tokens,
        reasoning: reasoning_output_tokens,
      };
      yield { type: 'text', delta: last };
      yield { type: 'finish', reason: 'stop' };
      return;
    }
    if (line.item.type === 'agent_message') last = line.item.text;
    else if (task.think !== false) {
      yield { type: 'reasoning', delta: separator + line.item.text };
      separator = '\n\n';
    }
  }
  throw new RunFailure('run_failed', 'Codex ended without a result.');
}

export function runCodex(
  backend: CodexBackend,
  asked: RunRequest['task'],
  signal: AbortSignal,
): AsyncIterable<RunEvent> {
  const task = textTask(asked);
  return limitText(answer(backend, task, signal), task.sampling);
}
