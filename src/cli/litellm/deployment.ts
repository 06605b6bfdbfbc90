import { BaseUrl, type Engine, type Price } from '../../protocol/catalog.ts';
import { isMapping, type Section } from './section.ts';
import { VENDORS } from './vendors.ts';

const ENVIRONMENT_PREFIX = 'os.environ/';
const MAX_TIMEOUT_S = 86_400;
const PLACEHOLDER_KEY = /^(none|empty|null|na|n\/a|(sk-)?(fake|dummy|no)(-?(api-)?key)?(-required)?|not[-_]needed)$/i;
const NUMERIC_FIELDS =
  'temperature top_p top_k min_p max_tokens max_completion_tokens seed presence_penalty frequency_penalty repetition_penalty'.split(
    ' ',
  );
const OTHER_FIELDS = 'stop reasoning_effort response_format stream_options chat_template_kwargs'.split(' ');

/** What the rest of the config says about all deployments. */
export interface Surroundings {
  variables: Record<string, unknown>;
  credentials: Map<string, { url?: string; key?: string }>;
  timeoutS: number | undefined;
}

export interface Server {
  url: string;
  engine: Engine | undefined;
  /** A key is either the name of a variable, or written in the file and never copied. */
  key: { variable: string } | { literal: string } | undefined;
  timeoutS: number | undefined;
  concurrency: number | undefined;
}

/** One entry of model_list. */
export interface Deployment {
  group: string;
  model: string;
  server: Server;
  order: number | undefined;
  price: Price | undefined;
  defaults: Record<string, unknown>;
  /** Its litellm_params, with whatever depends on the rest of its group still to be taken. */
  params: Section;
}

const variableIn = (text: string): string | undefined =>
  text.startsWith(ENVIRONMENT_PREFIX) ? text.slice(ENVIRONMENT_PREFIX.length) : undefined;

function keyOf(text: string | undefined): Server['key'] {
  if (!text || PLACEHOLDER_KEY.test(text)) return undefined;
  const variable = variableIn(text);
  return variable ? { variable } : { literal: text };
}

function priceOf(params: Section, info: Section): Price | undefined {
  const [input, output] = ['input_cost_per_token', 'output_cost_per_token'].map((key) => {
    const perToken = params.number(key) ?? info.number(key);
    return perToken === undefined ? undefined : Number((perToken * 1e6).toPrecision(12));
  });
  return input === undefined && output === undefined ? undefined : { input: input ?? 0, output: output ?? 0 };
}

/** A catalog can hold no null, no environment reference and no number too large to be exact. */
function isPortable(value: unknown, depth = 0): boolean {
  if (typeof value === 'string') return !variableIn(value);
  if (typeof value !== 'object')
    return typeof value === 'boolean' || Math.abs(Number(value)) <= Number.MAX_SAFE_INTEGER;
  return value !== null && depth < 8 && Object.values(value).every((item) => isPortable(item, depth + 1));
}

function defaultsOf(params: Section): Record<string, unknown> {
  const extra = params.section('extra_body');
  const numeric = NUMERIC_FIELDS.map((key) => {
    const text = params.text(key);
    return [params, key, text === undefined ? undefined : Number(text)] as const;
  });
  const fields = [
    ...numeric,
    ...OTHER_FIELDS.map((key) => [params, key, params.take(key)] as const),
    ...extra.keys().map((key) => [extra, key, extra.take(key)] as const),
  ];
  const kept = fields.filter(([section, key, value]) => {
    if (value === undefined) return false;
    return (isPortable(value) && !/^(model|stream|think)$/i.test(key)) || section.omit(key, 'it cannot be a default');
  });
  return Object.fromEntries(kept.map(([, key, value]) => [key, value]));
}

export function timeoutOf(section: Section, key: string): number | undefined {
  return Math.min(section.number(key) ?? 0, MAX_TIMEOUT_S) || undefined;
}

function splitModel(params: Section, model: string): [prefix: string, model: string] {
  const named = params.text('custom_llm_provider');
  if (named) return [named, model.startsWith(`${named}/`) ? model.slice(named.length + 1) : model];
  const slash = model.indexOf('/');
  if (slash > 0) return [model.slice(0, slash), model.slice(slash + 1)];
  const isOpenAi =
    params.keys().includes('api_base') || /^(gpt-|o\d|text-embedding-|whisper-|tts-|dall-e-)/.test(model);
  return [isOpenAi ? 'openai' : model, model];
}

/** Reads one entry, or discards it with the reason why it cannot be served. */
export function readDeployment(entry: Section, around: Surroundings): Deployment | undefined {
  const group = entry.text('model_name');
  const params = entry.section('litellm_params');
  const skip = (reason: string): undefined => entry.discard(group ? `${group}: ${reason}` : reason);
  const resolve = (text: string | undefined): string | undefined => {
    const variable = text && variableIn(text);
    const value = variable ? (around.variables[variable] ?? process.env[variable]) : text;
    return value === undefined || isMapping(value) ? undefined : String(value);
  };

  const prefixed = resolve(params.text('model'));
  if (!group || !prefixed) return skip('it needs a model_name and a litellm_params.model');
  const [prefix, model] = splitModel(params, prefixed);
  const vendor = VENDORS.get(prefix);
  if (!vendor)
    return skip(`"${prefix}" is not known to speak the OpenAI API; if it does, add it as a provider by hand`);
  if (model.includes('*')) return skip('a wildcard names no model; list the models that you use');

  const credential = around.credentials.get(params.text('litellm_credential_name') ?? '');
  const base = params.text('api_base') ?? params.text('base_url') ?? credential?.url;
  const address = base ? resolve(base) : vendor.url;
  if (!address) return skip(base ? `set the variable ${variableIn(base)} and import again` : 'it has no api_base');
  const url = BaseUrl.safeParse(vendor.engine === 'ollama' ? address.replace(/(\/v1)?\/*$/, '/v1') : address);
  if (!url.success) return skip(`api_base: ${url.error.issues[0]?.message}`);

  // The vendor's usual key goes only to the vendor's own address.
  const usualKey = vendor.keyVariable && url.data === vendor.url ? ENVIRONMENT_PREFIX + vendor.keyVariable : undefined;
  const server: Server = {
    url: url.data,
    engine: vendor.engine,
    key: keyOf(params.text('api_key') ?? credential?.key ?? usualKey),
    timeoutS: timeoutOf(params, 'timeout') ?? around.timeoutS,
    concurrency: Math.ceil(params.number('max_parallel_requests') ?? 0) || undefined,
  };
  const price = priceOf(params, entry.section('model_info'));
  return { group, model, server, order: params.number('order'), price, defaults: defaultsOf(params), params };
}
