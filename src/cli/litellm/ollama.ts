import type { OllamaBackend } from '../catalog/ollama.ts';
import { type Fields, pick, takeFields, takeThink } from './defaults.ts';
import type { Section } from './section.ts';

const NUMERIC_OPTIONS = (
  'num_ctx num_predict num_keep num_batch num_gpu main_gpu num_thread temperature top_p top_k min_p typical_p tfs_z ' +
  'seed repeat_penalty repeat_last_n presence_penalty frequency_penalty mirostat mirostat_eta mirostat_tau'
).split(' ');
const OPTIONS = [...NUMERIC_OPTIONS, 'use_mmap', 'use_mlock', 'numa', 'low_vram'];
/** A runner refuses a request with a field that it cannot honour, so only these may become defaults. */
const REQUEST_FIELDS = 'max_tokens max_completion_tokens stop reasoning_effort response_format stream_options'.split(
  ' ',
);

/** Ollama's own API, from any address that LiteLLM takes for it. */
export const ollamaRoot = (url: string): string => url.replace(/\/(v1|api(\/(chat|generate|embed))?)$/, '');

function keepAliveIn(section: Section): OllamaBackend['keep_alive'] {
  const text = section.text('keep_alive');
  // Ollama takes seconds as a number only: "-1" as text is an error.
  return text !== undefined && Number.isFinite(Number(text)) ? Number(text) : text;
}

/** What an Ollama deployment sets, split into a backend's settings and the defaults of requests. */
export function readOllama(
  params: Section,
  inherited: Fields,
): Pick<OllamaBackend, 'options' | 'keep_alive'> & { fields: Fields } {
  const extra = params.section('extra_body');
  const places = [params.section('options'), extra.section('options'), extra, params];
  const options = Object.assign(
    pick(inherited.standard, OPTIONS),
    ...places.map((section) => takeFields(section, OPTIONS, NUMERIC_OPTIONS)),
  );
  const json = params.given.format === 'json' && params.take('format') ? { type: 'json_object' } : undefined;
  const standard = {
    ...pick(inherited.standard, REQUEST_FIELDS),
    ...(json && { response_format: json }),
    ...takeFields(params, REQUEST_FIELDS),
  };
  return {
    options: Object.keys(options).length ? options : undefined,
    keep_alive: [params, extra].map(keepAliveIn).find((value) => value !== undefined),
    fields: { standard, extra: {}, think: takeThink(params, extra) },
  };
}
