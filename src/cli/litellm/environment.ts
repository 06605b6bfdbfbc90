const REFERENCE_PREFIX = 'os.environ/';

export const variableIn = (text: string): string | undefined =>
  text.startsWith(REFERENCE_PREFIX) ? text.slice(REFERENCE_PREFIX.length) : undefined;

export interface Variable {
  /** Undefined if the config takes it from another variable, which is not set. */
  value: string | undefined;
  /** Only the config's own are sure to be what LiteLLM ran with. */
  source: 'environment_variables' | 'this shell' | '.env';
}

/** The variables that LiteLLM would have if it were started here, with a note of those that the config refers to. */
export class Environment {
  readonly #variables = new Map<string, Variable>();
  readonly #referenced = new Set<string>();

  constructor(config: Record<string, unknown>, shell: NodeJS.Dict<string>, dotenv: NodeJS.Dict<string>) {
    this.#add(dotenv, '.env');
    this.#add(shell, 'this shell');
    for (const [name, given] of Object.entries(config)) {
      const value = given === null || typeof given === 'object' ? undefined : this.resolve(String(given));
      this.#variables.set(name, { value, source: 'environment_variables' });
    }
  }

  get(name: string): Variable | undefined {
    return this.#variables.get(name);
  }

  /** The text itself, or the value of the variable that it refers to. */
  resolve(text: string): string | undefined {
    const name = variableIn(text);
    if (name === undefined) return text.trim() || undefined;
    this.#referenced.add(name);
    return this.#variables.get(name)?.value;
  }

  /** Whether something read so far refers to it, which shows that it was set where LiteLLM ran. */
  isReferenced(name: string): boolean {
    return this.#referenced.has(name);
  }

  #add(values: NodeJS.Dict<string>, source: Variable['source']): void {
    for (const [name, value] of Object.entries(values)) {
      if (value?.trim()) this.#variables.set(name, { value: value.trim(), source });
    }
  }
}
