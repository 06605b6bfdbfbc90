import { freeName } from '../names.ts';
import { isMapping, type Section } from './section.ts';

const literalLength = (name: string): number => name.replaceAll('*', '').length;

const fits = (name: string, pattern: string[]): boolean =>
  name.startsWith(pattern[0] ?? '') &&
  name.endsWith(pattern.at(-1) ?? '') &&
  pattern.every((piece) => name.includes(piece));

/** Whether some request could match both names, either of which may have stars. It errs towards yes. */
export function overlap(first: string, second: string): boolean {
  const [a, b] = [first.split('*'), second.split('*')];
  if (a.length === 1) return b.length === 1 ? first === second : fits(first, b);
  if (b.length === 1) return fits(second, a);
  const [headA = '', headB = '', tailA = '', tailB = ''] = [a[0], b[0], a.at(-1), b.at(-1)];
  return (headA.startsWith(headB) || headB.startsWith(headA)) && (tailA.endsWith(tailB) || tailB.endsWith(tailA));
}

/** The catalog's names for the groups that were imported, and their aliases. */
export class ModelNames {
  readonly #catalogNames = new Map<string, string>();
  readonly #groupsByAlias = new Map<string, string>();
  readonly #lostAliases: string[] = [];

  constructor(groups: string[], aliases: Section) {
    const taken = new Set([...groups, ...aliases.keys()]);
    for (const group of groups) {
      const name = group.includes('*') ? freeName(group.replaceAll('*', 'any'), taken) : group;
      taken.add(name);
      this.#catalogNames.set(group, name);
      if (name !== group) this.#groupsByAlias.set(group, group);
    }
    for (const alias of aliases.keys()) {
      const value = aliases.take(alias);
      const group = String(isMapping(value) ? value.model : value);
      if (this.#catalogNames.has(alias)) aliases.omit(alias, 'a model has that name');
      else if (this.#catalogNames.has(group)) this.#groupsByAlias.set(alias, group);
      else {
        aliases.omit(alias, `${group} was not imported`);
        this.#lostAliases.push(alias);
      }
    }
  }

  /**
   * Drops each alias with a star that would take the prompts of a model that was left out, and says why. `written` is
   * every model_name of the config, with undefined for one that could not be read.
   */
  dropCatchAlls(written: (string | undefined)[]): string[] {
    const lost = [...written, ...this.#lostAliases].filter((name) => name === undefined || !this.groupOf(name));
    const patterns = [...this.#groupsByAlias].filter(([alias]) => alias.includes('*'));
    return patterns.flatMap(([alias, group]) => {
      // A wider pattern never had the prompts of a narrower one, so its loss sends nothing astray.
      const caught = lost.filter(
        (name) => name === undefined || (overlap(alias, name) && literalLength(name) >= literalLength(alias)),
      );
      if (caught.length === 0) return [];
      this.#groupsByAlias.delete(alias);
      const names = [...new Set(caught.map((name) => name ?? 'a model whose name could not be read'))].join(', ');
      return `The alias "${alias}" of ${this.catalogName(group)} is left out, since it would take the prompts for what was not imported: ${names}.`;
    });
  }

  /** The group that a name or an alias stands for, if it was imported. */
  groupOf(name: string): string | undefined {
    return this.#catalogNames.has(name) ? name : this.#groupsByAlias.get(name);
  }

  catalogName(group: string): string {
    return this.#catalogNames.get(group) ?? group;
  }

  aliasesOf(group: string): string[] {
    return [...this.#groupsByAlias].flatMap(([alias, owner]) => (owner === group ? [alias] : []));
  }
}
