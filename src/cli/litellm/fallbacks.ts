import type { ModelNames } from './names.ts';
import { isMapping, type Section } from './section.ts';
import type { Sections } from './shared.ts';

const ANY_GROUP = '*';
const DEFAULT_MAX_DEPTH = 5;
const MAX_FALLBACKS = 16;

export const FALLBACK_TRIGGERS =
  'Fallbacks are tried when no target can be reached, on 429, 502, 503 or 520, on a broken connection, and when the ' +
  'wait for a slot runs out. Unlike in LiteLLM, a timeout or any other status, 400, 401 and 500 included, goes to the ' +
  'caller. A key that lists its models falls back only to those.';

function groupsIn(section: Section, key: string, names: ModelNames): string[] {
  return [section.take(key) ?? []].flat().flatMap((item) => {
    const name = String(isMapping(item) ? item.model : item);
    if (isMapping(item) && Object.keys(item).length > 1) section.omit(key, `only the name of ${name} was kept`);
    return names.groupOf(name) ?? section.omit(key, `${name} was not imported`) ?? [];
  });
}

/** As in LiteLLM, router_settings replaces litellm_settings, and the first rule for a group is the one that holds. */
function readRules({ router, litellm }: Sections, names: ModelNames): Map<string, string[]> {
  const holder = (key: string): Section => {
    if ([router.given[key] ?? []].flat().length === 0) {
      router.take(key);
      return litellm;
    }
    if (litellm.take(key)) litellm.omit(key, `router_settings.${key} replaces it, as in LiteLLM`);
    return router;
  };
  const rules = new Map<string, string[]>();
  for (const rule of holder('fallbacks').sections('fallbacks')) {
    for (const name of rule.keys()) {
      const group = name === ANY_GROUP ? name : names.groupOf(name);
      if (!group) rule.omit(name, `${name} was not imported`);
      else if (group !== name) rule.omit(name, `an alias has the fallbacks of its model, ${group}`);
      else if (rules.has(group)) rule.omit(name, 'an earlier rule holds, as in LiteLLM');
      else rules.set(group, groupsIn(rule, name, names));
    }
  }
  const forAll = groupsIn(holder('default_fallbacks'), 'default_fallbacks', names);
  return rules.set(ANY_GROUP, rules.get(ANY_GROUP) ?? forAll);
}

/** Each group's fallbacks. LiteLLM follows a fallback's own and IOP does not, so a chain is written out in full. */
export function readFallbacks(sections: Sections, names: ModelNames, notes: string[]): (group: string) => string[] {
  const rules = readRules(sections, names);
  const depths = [sections.router, sections.litellm].map((section) => section.number('max_fallbacks'));
  const maxDepth = depths.find((depth) => depth !== undefined) ?? DEFAULT_MAX_DEPTH;
  return (first) => {
    const chain = new Set([first]);
    const follow = (group: string, depth: number): void => {
      for (const next of depth < maxDepth ? (rules.get(group) ?? rules.get(ANY_GROUP) ?? []) : []) {
        if (chain.has(next)) continue;
        chain.add(next);
        follow(next, depth + 1);
      }
    };
    follow(first, 0);
    if (chain.size - 1 > MAX_FALLBACKS) notes.push(`${first} keeps only its first ${MAX_FALLBACKS} fallbacks.`);
    return [...chain].slice(1, MAX_FALLBACKS + 1).map((group) => names.catalogName(group));
  };
}
