import type { Engine } from '../../protocol/catalog.ts';

/** What LiteLLM assumes for a model's prefix when the deployment is silent. */
export interface Vendor {
  /** Its variables are named after this, as in GROQ_API_KEY. */
  stem: string;
  url?: string;
  /** Only a hosted vendor has this: the form of its models' names. */
  models?: RegExp;
  /** The form of its keys, where that is known. */
  keys?: RegExp;
  /** The variables that give it another address, if not STEM_API_BASE alone. */
  baseVariables?: string[];
  /** The variables that hold its key, if not STEM_API_KEY alone. */
  keyVariables?: string[];
  /** `api_base` and `api_key` of litellm_settings apply to it. */
  takesGlobals?: true;
  engine?: Engine;
}

const OWNER_AND_NAME = /^[\w.~-]+(\/[\w.:@-]+)+$/;

const ANY_SERVER: Vendor = {
  stem: 'OPENAI',
  baseVariables: ['OPENAI_BASE_URL', 'OPENAI_API_BASE'],
  takesGlobals: true,
};
const OPENAI: Vendor = {
  ...ANY_SERVER,
  url: 'https://api.openai.com/v1',
  keys: /^sk-(?!or-|ant-)[\w-]+$/,
  models:
    /^(ft:.+|(gpt-(?!oss|j|neo|2)|chatgpt-|o\d|codex-|computer-use-|text-embedding-(3|ada)|(omni|text)-moderation|whisper-1|tts-1|dall-e-|sora-|(davinci|babbage)-0)[a-z\d.-]*)$/,
};
const OLLAMA: Vendor = { stem: 'OLLAMA', url: 'http://localhost:11434', engine: 'ollama', takesGlobals: true };
const VLLM: Vendor = { stem: 'HOSTED_VLLM', engine: 'vllm' };

/** The prefixes whose servers IOP can call. */
export const VENDORS: ReadonlyMap<string, Vendor> = new Map(
  Object.entries<Vendor>({
    openai: OPENAI,
    'text-completion-openai': OPENAI,
    custom_openai: ANY_SERVER,
    hosted_vllm: VLLM,
    vllm: VLLM,
    ollama: OLLAMA,
    ollama_chat: OLLAMA,
    openai_like: { stem: 'OPENAI_LIKE' },
    litellm_proxy: { stem: 'LITELLM_PROXY' },
    llamafile: { stem: 'LLAMAFILE' },
    lm_studio: { stem: 'LM_STUDIO' },
    cerebras: { stem: 'CEREBRAS', keys: /^csk-/, url: 'https://api.cerebras.ai/v1', models: /^[a-z\d.-]+$/ },
    deepinfra: { stem: 'DEEPINFRA', url: 'https://api.deepinfra.com/v1/openai', models: OWNER_AND_NAME },
    deepseek: {
      stem: 'DEEPSEEK',
      keys: /^sk-[a-z\d]+$/,
      url: 'https://api.deepseek.com/v1',
      models: /^deepseek-(?!.*distill)[a-z\d.-]+$/,
    },
    groq: { stem: 'GROQ', keys: /^gsk_/, url: 'https://api.groq.com/openai/v1', models: /^([a-z\d-]+\/)?[a-z\d.-]+$/ },
    mistral: {
      stem: 'MISTRAL',
      url: 'https://api.mistral.ai/v1',
      models: /^(ft:.+|[a-z-]*[sx]tral-[a-z\d.-]+)$/,
      baseVariables: ['MISTRAL_AZURE_API_BASE', 'MISTRAL_API_BASE'],
      keyVariables: ['MISTRAL_API_KEY', 'MISTRAL_AZURE_API_KEY'],
    },
    openrouter: {
      stem: 'OPENROUTER',
      keys: /^sk-or-/,
      url: 'https://openrouter.ai/api/v1',
      models: OWNER_AND_NAME,
      takesGlobals: true,
    },
    together_ai: {
      stem: 'TOGETHER',
      url: 'https://api.together.xyz/v1',
      models: OWNER_AND_NAME,
      baseVariables: ['TOGETHER_AI_API_BASE'],
      keyVariables: ['TOGETHERAI_API_KEY', 'TOGETHER_API_KEY', 'TOGETHER_AI_API_KEY', 'TOGETHER_AI_TOKEN'],
    },
    xai: { stem: 'XAI', keys: /^xai-/, url: 'https://api.x.ai/v1', models: /^grok[a-z\d.-]*$/ },
  }),
);

export const baseVariablesOf = ({ stem, baseVariables }: Vendor): string[] => baseVariables ?? [`${stem}_API_BASE`];

export const keyVariablesOf = ({ stem, keyVariables }: Vendor): string[] => keyVariables ?? [`${stem}_API_KEY`];

export const isHosted = (vendor: Vendor): boolean => vendor.models !== undefined;

/** Its variables are those of a hosted vendor, which other programs read too. */
export const hasHostedVariables = (vendor: Vendor): boolean => isHosted(vendor) || vendor === ANY_SERVER;

/** Whether a hosted vendor could have a model of this name. A file or a quantization is someone's own. */
export function mayServe({ models }: Vendor, model: string): boolean {
  return !models || (models.test(model) && !/^\.|[.-]gguf$|[:-]q\d_\w+$/i.test(model));
}
