import type { Engine } from '../../protocol/catalog.ts';

/** What LiteLLM assumes for a model's prefix when the config is silent. */
export interface Vendor {
  url?: string;
  keyVariable?: string;
  engine?: Engine;
}

const OPENAI: Vendor = { url: 'https://api.openai.com/v1', keyVariable: 'OPENAI_API_KEY' };
const OLLAMA: Vendor = { url: 'http://localhost:11434', engine: 'ollama' };

/** The prefixes whose servers speak the OpenAI API. */
export const VENDORS: ReadonlyMap<string, Vendor> = new Map([
  ['openai', OPENAI],
  ['text-completion-openai', OPENAI],
  ['hosted_vllm', { engine: 'vllm' }],
  ['vllm', { engine: 'vllm' }],
  ['ollama', OLLAMA],
  ['ollama_chat', OLLAMA],
  ['openai_like', {}],
  ['custom_openai', {}],
  ['litellm_proxy', {}],
  ['llamafile', {}],
  ['lm_studio', {}],
  ['cerebras', { url: 'https://api.cerebras.ai/v1', keyVariable: 'CEREBRAS_API_KEY' }],
  ['deepinfra', { url: 'https://api.deepinfra.com/v1/openai', keyVariable: 'DEEPINFRA_API_KEY' }],
  ['deepseek', { url: 'https://api.deepseek.com/v1', keyVariable: 'DEEPSEEK_API_KEY' }],
  ['groq', { url: 'https://api.groq.com/openai/v1', keyVariable: 'GROQ_API_KEY' }],
  ['mistral', { url: 'https://api.mistral.ai/v1', keyVariable: 'MISTRAL_API_KEY' }],
  ['openrouter', { url: 'https://openrouter.ai/api/v1', keyVariable: 'OPENROUTER_API_KEY' }],
  ['together_ai', { url: 'https://api.together.xyz/v1', keyVariable: 'TOGETHERAI_API_KEY' }],
  ['xai', { url: 'https://api.x.ai/v1', keyVariable: 'XAI_API_KEY' }],
]);
