import type { Deployment } from './deployment.ts';
import { type ModelNames, overlap } from './names.ts';
import { isMapping, type Section } from './section.ts';
import type { Sections, Shared } from './shared.ts';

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

/** A list of a deployment's own is not imported, and the list for all models must not take its place. */
function optsOut(section: Section): boolean {
  const { fallbacks } = section.given;
  if (Array.isArray(fallbacks) && fallbacks.length === 0) section.take('fallbacks');
  return section.flag('disable_fallbacks') || Array.isArray(fallbacks);
}

/** The groups whose deployments turn fallbacks off, or choose their own. */
export function optedOut(groups: Map<string, Deployment[]>, { routerDefaults }: Shared): Set<string> {
  const isForAll = routerDefaults.section.flag('disable_fallbacks');
  const sections = (members: Deployment[]): Section[] =>
    members.flatMap(({ entry, params, info }) => [entry, params, info]);
  const opting = [...groups].filter(([, members]) => sections(members).map(optsOut).includes(true) || isForAll);
  return new Set(opting.map(([group]) => group));
}

/** As in LiteLLM, router_settings replaces litellm_settings, and the first rule for a group is the one that holds. */
function readRules(
  { router, litellm }: Sections,
  names: ModelNames,
): { rules: Map<string, string[]>; ruled: string[] } {
  const holder = (key: string): Section => {
    if ([router.given[key] ?? []].flat().length === 0) {
      router.take(key);
      return litellm;
    }
    if (litellm.take(key)) litellm.omit(key, `router_settings.${key} replaces it, as in LiteLLM`);
    return router;
  };
  const rules = new Map<string, string[]>();
  const written = holder('fallbacks').sections('fallbacks');
  for (const rule of written) {
    for (const name of rule.keys()) {
      const group = name === ANY_GROUP ? name : names.groupOf(name);
      if (!group) rule.omit(name, `${name} was not imported`);
      else if (group !== name) rule.omit(name, `an alias has the fallbacks of its model, ${group}`);
      else if (rules.has(group)) rule.omit(name, 'an earlier rule holds, as in LiteLLM');
      else rules.set(group, groupsIn(rule, name, names));
    }
  }
  const forAll = groupsIn(holder('default_fallbacks'), 'default_fallbacks', names);
  const ruled = written.flatMap(({ given }) => Object.keys(given)).filter((name) => name !== ANY_GROUP);
  return { rules: rules.set(ANY_GROUP, rules.get(ANY_GROUP) ?? forAll), ruled };
}

/** Each group's fallbacks. LiteLLM follows a fallback's own and IOP does not, so a chain is written out in full. */
export function readFallbacks(
  sections: Sections,
  names: ModelNames,
  without: ReadonlySet<string>,
  notes: string[],
): (group: string) => string[] {
  const { rules, ruled } = readRules(sections, names);
  const dropped = ruled.filter((name) => !rules.has(name));
  const hadRule = (group: string): boolean =>
    dropped.some((name) => names.groupOf(name) === group || (group !== ANY_GROUP && overlap(name, group)));
  // A model with a rule of its own may have it to keep its prompts from the fallbacks of all the others.
  const nextOf = (group: string): string[] =>
    without.has(group) ? [] : (rules.get(group) ?? (hadRule(group) ? [] : rules.get(ANY_GROUP)) ?? []);
  const depths = [sections.router, sections.litellm].map((section) => section.number('max_fallbacks'));
  const maxDepth = depths.find((depth) => depth !== undefined) ?? DEFAULT_MAX_DEPTH;
  return (first) => {
    const chain = new Set([first]);
    const follow = (group: string, depth: number): void => {
      for (const next of depth < maxDepth ? nextOf(group) : []) {
        if (chain.has(next)) continue;
        chain.add(next);
        follow(next, depth + 1);
      }
    };
    follow(first, 0);
    if (!rules.has(first) && hadRule(first))
      notes.push(`${first} has no fallbacks, since the rule for it was left out.`);
    if (chain.size - 1 > MAX_FALLBACKS) notes.push(`${first} keeps only its first ${MAX_FALLBACKS} fallbacks.`);
    return [...chain].slice(1, MAX_FALLBACKS + 1).map((group) => names.catalogName(group));
  };
}
