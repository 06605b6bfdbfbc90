import type { Target } from '../catalog/route.ts';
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
function conversationHash(json: JsonDocument): number | undefined {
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
function draw(conversation: number, targetName: string): number {
  let hash = conversation;
  for (let i = 0; i < targetName.length; i++) hash = Math.imul(hash ^ targetName.charCodeAt(i), FNV_PRIME);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (((hash ^ (hash >>> 16)) >>> 0) + 0.5) / 2 ** 32;
}

/**
 * Model by model, then by priority, then by a weighted draw that is fixed for each conversation (rendezvous hashing,
 * so losing a target moves only its own conversations).
 */
export function inOrder(targets: readonly Target[], body: JsonDocument | null): readonly Target[] {
  if (targets.length === 1) return targets;
  const conversation = (body ? conversationHash(body) : undefined) ?? (Math.random() * 2 ** 32) | 0;
  return targets
    .map((target) => ({
      target,
      model: targets.findIndex(({ modelName }) => modelName === target.modelName),
      arrival: -Math.log(draw(conversation, `${target.providerName}/${target.servedModel}`)) / target.weight,
    }))
    .sort((a, b) => a.model - b.model || a.target.priority - b.target.priority || a.arrival - b.arrival)
    .map(({ target }) => target);
}
