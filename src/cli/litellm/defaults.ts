import type { Api } from '../../protocol/catalog.ts';
import { variableIn } from './environment.ts';
import type { Section } from './section.ts';

type Table = Record<string, unknown>;

const words = (text: string): string[] => text.split(' ');

const SAMPLING = words('temperature top_p top_k min_p seed presence_penalty frequency_penalty repetition_penalty');
const NUMERIC = [...SAMPLING, ...words('max_tokens max_completion_tokens n top_logprobs')];
const OTHER = words(
  'stop reasoning_effort response_format stream_options chat_template_kwargs thinking logprobs logit_bias ' +
    'parallel_tool_calls service_tier verbosity store user',
);

const SECRET_FIELD = /api.?key|secret|passw|authorization|(access|auth).?token|bearer|credential|cookie|(^|[_-])auth$/i;
/** These names hold a secret only as text: add_bos_token is a switch, and a schema may describe a "key". */
const SECRET_TEXT_FIELD = /(?<!cache.?)key$|(?<!(bos|eos|pad|stop).?)token$|jwt$/i;
const SECRET_TEXT = /^bearer \S+$|(^|\s)(sk-|hf_|gsk_|ghp_)[\w-]{6}/i;
const MAX_DEPTH = 8;

/** The fields that LiteLLM adds to a deployment's requests. */
export interface Fields {
  /** In Chat's spelling. */
  standard: Table;
  /** Those of extra_body, which go to every API as they are. */
  extra: Table;
  think: boolean | undefined;
}

function mayHoldKey(value: unknown, name: string, depth = 0): boolean {
  if (SECRET_FIELD.test(name)) return true;
  if (typeof value === 'string') return SECRET_TEXT_FIELD.test(name) || SECRET_TEXT.test(value);
  if (typeof value !== 'object' || value === null || depth >= MAX_DEPTH) return false;
  return Object.entries(value).some(([key, item]) => mayHoldKey(item, Array.isArray(value) ? name : key, depth + 1));
}

/** A catalog can hold no null, no environment reference and no number too large to be exact. */
function isPortable(value: unknown, depth = 0): boolean {
  if (typeof value === 'string') return !variableIn(value);
  if (typeof value !== 'object')
    return typeof value === 'boolean' || Math.abs(Number(value)) <= Number.MAX_SAFE_INTEGER;
  return value !== null && depth < MAX_DEPTH && Object.values(value).every((item) => isPortable(item, depth + 1));
}

/** Those of `keys` that a section has and a TOML file can hold. */
export function takeFields(section: Section, keys: readonly string[], numeric: readonly string[] = NUMERIC): Table {
  const fields = keys.flatMap((key) => {
    const isQuotedNumber = numeric.includes(key) && typeof section.given[key] === 'string';
    const taken = isQuotedNumber ? section.text(key) : section.take(key);
    if (taken === undefined) return [];
    if (mayHoldKey(taken, key)) return section.omit(key, 'it may hold a key, and no key is copied') ?? [];
    const value = isQuotedNumber ? Number(taken) : taken;
    const fits = isPortable({ [key]: value }) && (!numeric.includes(key) || typeof value === 'number');
    if (fits && !/^(model|stream|think)$/i.test(key)) return [[key, value]];
    return section.omit(key, 'it cannot be a default') ?? [];
  });
  return Object.fromEntries(fields);
}

export function takeThink(...sections: Section[]): boolean | undefined {
  const switches = sections.filter(({ given }) => typeof given.think === 'boolean');
  return switches.map((section) => section.flag('think'))[0];
}

export function fieldsIn(params: Section, hasEngine = false): Fields {
  const extra = params.section('extra_body');
  const think = hasEngine ? takeThink(params, extra) : undefined;
  return { standard: takeFields(params, [...NUMERIC, ...OTHER]), extra: takeFields(extra, extra.keys(), []), think };
}

export function pick(table: Table, keys: readonly string[]): Table {
  return Object.fromEntries(Object.entries(table).filter(([key]) => keys.includes(key)));
}

/** A deployment's fields hold whichever API is called, so each API gets those that it has, under its own names. */
export function defaultsOf({ standard, extra }: Fields): Partial<Record<Api, Table>> | undefined {
  const { stop, reasoning_effort: effort } = standard;
  const cap = standard.max_completion_tokens ?? standard.max_tokens;
  const byApi: Record<Api, Table> = {
    chat: standard,
    responses: {
      ...pick(standard, words('temperature top_p chat_template_kwargs parallel_tool_calls service_tier store user')),
      max_output_tokens: cap,
      reasoning: typeof effort === 'string' ? { effort } : undefined,
    },
    completions: {
      ...pick(standard, [...SAMPLING, ...words('stop n logit_bias stream_options user')]),
      max_tokens: cap,
    },
    messages: {
      ...pick(standard, words('temperature top_p top_k chat_template_kwargs thinking')),
      stop_sequences: stop === undefined ? undefined : [stop].flat(),
    },
  };
  const filled = Object.entries(byApi).flatMap(([api, fields]) => {
    const given = Object.entries({ ...fields, ...extra }).filter(([, value]) => value !== undefined);
    return given.length ? [[api, Object.fromEntries(given)]] : [];
  });
  return filled.length ? Object.fromEntries(filled) : undefined;
}
