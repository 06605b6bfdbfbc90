import { freeName } from '../names.ts';
import { isMapping, type Section } from './section.ts';

/** The catalog's names for the groups that were imported, and their aliases. */
export class ModelNames {
  readonly #catalogNames = new Map<string, string>();
  readonly #groupsByAlias = new Map<string, string>();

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
      else aliases.omit(alias, `${group} was not imported`);
    }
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
