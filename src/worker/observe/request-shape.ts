import type { JsonDocument, JsonNode } from '../json/document.ts';
import { plainProse } from './plain-prose.ts';
import { textsOf, turnsOf } from './prompt.ts';
import { PREVIEW_LENGTH, PREVIEW_SOURCE_LENGTH } from './redact.ts';
import { inAll, shapeOf } from './shape.ts';

const MAX_EARLIER_TURNS = 3;
const MAX_PARTS_READ = 16;
const MAX_KINDS_SHOWN = 2;
/** The rest is for the shape of the last turn's text. */
const MAX_OUTLINE_LENGTH = 96;

// The caller may write anything as a role or a type, so only these are repeated. The commonest come first.
const ROLES = ['user', 'assistant', 'system', 'tool', 'developer', 'function'];
const TEXT_TYPES = ['text', 'input_text', 'output_text'];
const TYPES = [
  ...TEXT_TYPES,
  ...['tool_use', 'tool_result', 'thinking', 'redacted_thinking', 'reasoning', 'refusal', 'item_reference'],
  ...['function_call', 'function_call_output', 'custom_tool_call', 'custom_tool_call_output'],
  ...['image', 'image_url', 'input_image', 'input_audio', 'video_url', 'file', 'input_file', 'document'],
];

function oneOf(json: JsonDocument, node: JsonNode | undefined, names: readonly string[]): string | undefined {
  if (node === undefined) return undefined;
  for (const name of names) if (json.is(node, name)) return name;
  return 'other';
}

/** As it was sent, since counting characters would mean reading them. */
function sizeOf(json: JsonDocument, node: JsonNode): string {
  const bytes = json.end(node) - json.start(node) - (json.isString(node) ? 2 : 0);
  return bytes < 10_000 ? `${bytes}B` : `${Math.round(bytes / 1000)}kB`;
}

/** A turn's role, and what it has besides text, as in `user+image_url`. */
function nameOf(json: JsonDocument, turn: JsonNode, content: JsonNode | undefined): string {
  if (!json.isObject(turn)) return 'input';
  const role = oneOf(json, json.member(turn, 'role'), ROLES);
  if (!role) return oneOf(json, json.member(turn, 'type'), TYPES) ?? 'input';
  const hasCalls = role === 'assistant' && json.elements(json.member(turn, 'tool_calls')).length > 0;
  if (json.isString(content) && !hasCalls) return role;
  const kinds = new Set(hasCalls ? ['tool_calls'] : []);
  for (const part of json.elements(content).slice(0, MAX_PARTS_READ)) {
    const type = oneOf(json, json.member(part, 'type'), TYPES);
    if (type && !TEXT_TYPES.includes(type) && kinds.size < MAX_KINDS_SHOWN) kinds.add(type);
  }
  return [role, ...kinds].join('+');
}

function outlineOf(json: JsonDocument, turn: JsonNode): string {
  const content = json.member(turn, 'content');
  const name = nameOf(json, turn, content);
  return `${name} ${sizeOf(json, content === undefined || name.includes('+tool_calls') ? turn : content)}`;
}

function shapeOfText(json: JsonDocument, text: JsonNode, maxLength: number): string {
  const prose = plainProse(json.bytes, json.start(text) + 1, json.end(text) - 1);
  if (prose) return prose.isWhole ? prose.run : prose.run + inAll(sizeOf(json, text));
  const head = json.string(text, PREVIEW_SOURCE_LENGTH + 1) as string;
  if (head.length <= PREVIEW_SOURCE_LENGTH) return shapeOf(head, '', maxLength);
  return shapeOf(head.slice(0, PREVIEW_SOURCE_LENGTH), inAll(sizeOf(json, text)), maxLength);
}

/** What stands before the turns: the system prompt of Messages or Responses, and the number of tools. */
function preambleOf(json: JsonDocument): string {
  const system = json.field('system') ?? json.field('instructions');
  const tools = json.elements(json.field('tools')).length;
  const toolCount = tools ? `${tools} ${tools === 1 ? 'tool' : 'tools'}, ` : '';
  return system === undefined ? toolCount : `${toolCount}system ${sizeOf(json, system)}, `;
}

/** The roles and sizes of a request's last turns, and the shape of the very last one's text. */
export function shapeOfRequest(json: JsonDocument): string | null {
  const turns = turnsOf(json);
  const last = turns.at(-1);
  if (last === undefined) return null;
  const text = textsOf(json, last).at(-1);
  const preamble = preambleOf(json);
  let outline = text === undefined ? outlineOf(json, last) : `${nameOf(json, last, json.member(last, 'content'))} `;
  let first = turns.length - 1;
  for (; first > 0 && turns.length - first <= MAX_EARLIER_TURNS; first--) {
    const longer = `${outlineOf(json, turns[first - 1] as JsonNode)}, ${outline}`;
    if (preamble.length + longer.length > MAX_OUTLINE_LENGTH - '1000000 turns: ..., '.length) break;
    outline = longer;
  }
  outline = first > 0 ? `${preamble}${turns.length} turns: ..., ${outline}` : preamble + outline;
  return text === undefined ? outline : outline + shapeOfText(json, text, PREVIEW_LENGTH - outline.length);
}
