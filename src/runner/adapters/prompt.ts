import type { GenerateTask, RunMessage, RunRequest } from '../../protocol/run.ts';
import { unsupported } from './failure.ts';

/** Refuses what no command-line backend can do. */
export function textTask(task: RunRequest['task']): GenerateTask {
  if (task.kind === 'embed') throw unsupported('model', 'a command-line backend makes no embeddings');
  if (task.tools?.length) throw unsupported('tools', "a command-line backend cannot call the caller's tools");
  return task;
}

const LABELS = { system: 'System', user: 'User', assistant: 'Assistant', tool: 'Tool' };

function labelled({ role, text, tool_calls = [] }: RunMessage): string {
  const calls = tool_calls.map((call) => `[called ${call.name} with ${call.arguments}]`);
  return `${LABELS[role]}: ${[text, ...calls].filter(Boolean).join('\n')}`;
}

/** A lone user message as it is; anything longer as a transcript. */
export function promptText(messages: readonly RunMessage[]): string {
  const [first] = messages;
  return messages.length === 1 && first?.role === 'user' ? first.text : `${messages.map(labelled).join('\n\n')}\n`;
}
