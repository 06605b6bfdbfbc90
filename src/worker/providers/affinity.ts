import type { JsonDocument, JsonNode } from '../json/document.ts';
import { textsOf, turnsOf } from '../observe/prompt.ts';

/** Of a long text only the two ends are hashed: one is often a shared preamble, but seldom both. */
const EDGE_BYTES = 2048;
const FNV_OFFSET = 0x811c9dc5;
const FNV_PRIME = 0x01000193;

function hashNode(seed: number, json: JsonDocument, node: JsonNode): number {
  const [start, end] = [json.start(node), json.end(node)];
  let hash = seed ^ (end - start);
  for (let at = start; at < end; at++) {
    if (at === start + EDGE_BYTES) at = Math.max(at, end - EDGE_BYTES);
    hash = Math.imul(hash ^ (json.bytes[at] as number), FNV_PRIME);
  }
  return hash;
}

/**
 * A number that stays the same as a conversation grows: from `prompt_cache_key`, or else from the words that open it.
 * The opening runs up to the first reply, so callers who share only a system prompt still differ.
 */
export function conversationHash(json: JsonDocument): number | undefined {
  const key = json.field('prompt_cache_key');
  if (key !== undefined && json.isString(key)) return hashNode(FNV_OFFSET, json, key);
  let hash: number | undefined;
  let heardUser = false;
  for (const turn of turnsOf(json)) {
    const isUser = json.isString(turn) || json.is(json.member(turn, 'role'), 'user');
    if (heardUser && (!isUser || json.isString(turn))) break;
    heardUser ||= isUser;
    // Only the words count, as clients move cache markers from turn to turn.
    for (const text of textsOf(json, turn)) hash = hashNode(hash ?? FNV_OFFSET, json, text);
  }
  return hash;
}

/** A number in (0, 1), fixed by the conversation and the target, and unrelated between targets. */
export function draw(conversation: number, targetName: string): number {
  let hash = conversation;
  for (let i = 0; i < targetName.length; i++) hash = Math.imul(hash ^ targetName.charCodeAt(i), FNV_PRIME);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (((hash ^ (hash >>> 16)) >>> 0) + 0.5) / 2 ** 32;
}
