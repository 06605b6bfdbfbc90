import { spellPath } from '../../protocol/validate.ts';
import { type Environment, variableIn } from './environment.ts';

export interface Omission {
  setting: string;
  reason: string;
}

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/**
 * A mapping in a LiteLLM config. Whatever is never taken from it is reported by `leftOut`, so that no setting can be
 * dropped in silence. Only the places of settings are reported, since their values may be secrets.
 */
export class Section {
  readonly path: PropertyKey[];
  /** All that it held, empty values included. */
  readonly given: Readonly<Record<string, unknown>>;
  readonly #environment: Environment;
  readonly #untaken: Map<string, unknown>;
  readonly #children: Section[] = [];
  #omissions: Omission[] = [];

  constructor(value: unknown, environment: Environment, path: PropertyKey[] = []) {
    this.#environment = environment;
    this.given = isMapping(value) ? value : {};
    this.path = path;
    this.#untaken = new Map(Object.entries(this.given).filter(([, field]) => field !== null));
    if (value !== undefined && value !== null && !isMapping(value)) this.discard('it should be a mapping');
  }

  keys(): string[] {
    return [...this.#untaken.keys()];
  }

  placeOf(key: string): string {
    return spellPath([...this.path, key]);
  }

  take(key: string): unknown {
    const value = this.#untaken.get(key);
    this.#untaken.delete(key);
    return value;
  }

  /** Text as it was written, so that a reference to a variable stays one. */
  written(key: string): string | undefined {
    const value = this.take(key);
    if (typeof value === 'string' || typeof value === 'number') return String(value).trim() || undefined;
    return value === undefined ? undefined : this.omit(key, 'it should be text');
  }

  text(key: string): string | undefined {
    const written = this.written(key);
    if (written === undefined) return undefined;
    return (
      this.#environment.resolve(written) ?? this.omit(key, `set the variable ${variableIn(written)} and import again`)
    );
  }

  flag(key: string): boolean {
    const value = this.take(key);
    return /^true$/i.test(this.#environment.resolve(String(value)) ?? '');
  }

  /** A number of 0 or more, quoted or not. */
  number(key: string): number | undefined {
    const text = this.text(key);
    const value = Number(text?.replaceAll('_', ''));
    if (Number.isFinite(value) && value >= 0) return value;
    return text === undefined ? undefined : this.omit(key, 'it should be a number');
  }

  section(key: string): Section {
    return this.#adopt(this.take(key), [key]);
  }

  sections(key: string): Section[] {
    const list = this.take(key) ?? [];
    if (Array.isArray(list)) return list.map((item, index) => this.#adopt(item, [key, index]));
    this.omit(key, 'it should be a list');
    return [];
  }

  omit(key: string, reason: string): undefined {
    this.#untaken.delete(key);
    this.#omissions.push({ setting: this.placeOf(key), reason });
  }

  /** Leaves out the whole section, for one reason. */
  discard(reason: string): undefined {
    this.#untaken.clear();
    this.#children.length = 0;
    this.#omissions = [{ setting: spellPath(this.path), reason }];
  }

  leftOut(reasonFor: (key: string) => string): Omission[] {
    const untaken = this.keys().map((key) => ({ setting: this.placeOf(key), reason: reasonFor(key) }));
    return [...this.#children.flatMap((child) => child.leftOut(reasonFor)), ...this.#omissions, ...untaken];
  }

  #adopt(value: unknown, steps: PropertyKey[]): Section {
    const child = new Section(value, this.#environment, [...this.path, ...steps]);
    this.#children.push(child);
    return child;
  }
}
