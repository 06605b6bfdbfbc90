import type { Api, Engine } from './catalog.ts';

/** Paths of the request fields through which some provider takes a thinking instruction. */
export const NATIVE_THINKING_FIELDS: readonly (readonly string[])[] = [
  ['chat_template_kwargs', 'enable_thinking'],
  ['chat_template_kwargs', 'thinking'],
  ['chat_template_kwargs', 'thinking_budget'],
  ['chat_template_kwargs', 'reasoning_effort'],
  ['custom_params', 'thinking_budget'],
  ['reasoning', 'effort'],
  ['reasoning', 'enabled'],
  ['reasoning_effort'],
  ['reasoning_budget_tokens'],
  ['thinking'],
  ['thinking_budget_tokens'],
  ['thinking_token_budget'],
];

/** The fields that switch thinking on or off in `engine`, for a request to `api`. */
export function thinkingControl(engine: Engine, api: Api, think: boolean): Record<string, unknown> {
  if (api === 'completions') return {};
  // The switch belongs to the model's template, and templates know it by one of two names.
  if (engine !== 'ollama') return { chat_template_kwargs: { enable_thinking: think, thinking: think } };
  if (api === 'messages') return { thinking: { type: think ? 'enabled' : 'disabled' } };
  const effort = think ? 'medium' : 'none';
  return api === 'chat' ? { reasoning_effort: effort } : { reasoning: { effort } };
}
