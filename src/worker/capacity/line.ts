/** A request that wants one slot, on any of several resources. */
export interface Waiter {
  readonly key: string;
  /** Lower ranks are served first. */
  readonly rank: number;
  readonly arrivedMs: number;
  /** Best first. A waiter's `choice` is a place in this list. */
  readonly resources: readonly string[];
}

export type Answer =
  | { type: 'granted'; choice: number }
  /** `choice` is the one that it is counted against, and is sent again when that changes. */
  | { type: 'waiting'; choice: number }
  | { type: 'full' }
  /** None of its choices is open to it. */
  | { type: 'closed' };

export interface LineRules<W extends Waiter> {
  /** How many slots this choice has, or 0 if the waiter may not use it just now. */
  slotsFor(waiter: W, choice: number): number;
  /** How many waiters may be counted against this choice. */
  maxWaiting(waiter: W, choice: number): number;
  answer(waiter: W, answer: Answer): void;
}

interface Resource<W> {
  held: number;
  /** All who would take a slot here, and those of them that are counted against it. */
  readonly wanting: Set<W>;
  readonly preferring: Set<W>;
  /** When each key was last given a slot here. */
  readonly turns: Map<string, number>;
}

/**
 * Who holds slots and who waits, for providers and runners alike. A freed slot goes to the lowest rank, within that to
 * the key whose last turn is longest ago, and within that to the oldest request. It does no I/O and reads no clock.
 */
export class Line<W extends Waiter> {
  readonly #rules: LineRules<W>;
  readonly #resources = new Map<string, Resource<W>>();
  /** Each with its choice. */
  readonly #holders = new Map<W, number>();
  readonly #waiters = new Map<W, number>();
  #turn = 0;

  constructor(rules: LineRules<W>) {
    this.#rules = rules;
  }

  get waiters(): ReadonlyMap<W, number> {
    return this.#waiters;
  }

  join(waiter: W): void {
    const free = this.#openChoices(waiter).find((choice) => this.#isFree(waiter, choice));
    if (free !== undefined) this.#grant(waiter, free);
    else this.#wait(waiter);
  }

  /** Counts a slot that is in use, whatever the limit: one that was granted before the line was lost. */
  hold(waiter: W, choice: number): void {
    const resource = this.#resource(waiter, choice);
    resource.held++;
    resource.turns.set(waiter.key, ++this.#turn);
    this.#holders.set(waiter, choice);
  }

  /** Gives up a slot or a place. Repeating it does nothing. */
  leave(waiter: W): void {
    this.#stopWaiting(waiter);
    const choice = this.#holders.get(waiter);
    if (choice !== undefined) {
      this.#holders.delete(waiter);
      this.#resource(waiter, choice).held--;
      this.#fill(waiter.resources[choice] as string);
    }
    for (const name of waiter.resources) {
      const resource = this.#resources.get(name);
      if (resource?.held === 0 && resource.wanting.size === 0) this.#resources.delete(name);
    }
  }

  /** Call when `slotsFor` may give new answers. */
  review(): void {
    for (const name of this.#resources.keys()) this.#fill(name);
    for (const [waiter, choice] of [...this.#waiters]) {
      if (this.#waiters.get(waiter) !== choice || this.#rules.slotsFor(waiter, choice) > 0) continue;
      this.#stopWaiting(waiter);
      this.#wait(waiter);
    }
  }

  #resource({ resources }: W, choice: number): Resource<W> {
    const name = resources[choice] as string;
    let resource = this.#resources.get(name);
    if (!resource) {
      resource = { held: 0, wanting: new Set(), preferring: new Set(), turns: new Map() };
      this.#resources.set(name, resource);
    }
    return resource;
  }

  #openChoices(waiter: W): number[] {
    return [...waiter.resources.keys()].filter((choice) => this.#rules.slotsFor(waiter, choice) > 0);
  }

  #isFree(waiter: W, choice: number): boolean {
    return this.#resource(waiter, choice).held < this.#rules.slotsFor(waiter, choice);
  }

  #grant(waiter: W, choice: number): void {
    this.#stopWaiting(waiter);
    this.hold(waiter, choice);
    this.#rules.answer(waiter, { type: 'granted', choice });
  }

  #choiceWithRoom(waiter: W): number | undefined {
    return this.#openChoices(waiter).find(
      (choice) => this.#resource(waiter, choice).preferring.size < this.#rules.maxWaiting(waiter, choice),
    );
  }

  #wait(waiter: W): void {
    const choice = this.#choiceWithRoom(waiter) ?? this.#openChoices(waiter)[0];
    if (choice === undefined) {
      this.#rules.answer(waiter, { type: 'closed' });
      return;
    }
    this.#waiters.set(waiter, choice);
    for (const each of waiter.resources.keys()) this.#resource(waiter, each).wanting.add(waiter);
    const { preferring } = this.#resource(waiter, choice);
    preferring.add(waiter);
    const shed = preferring.size > this.#rules.maxWaiting(waiter, choice) ? leastDeserving(preferring) : undefined;
    if (shed !== waiter) this.#rules.answer(waiter, { type: 'waiting', choice });
    if (!shed) return;
    this.#stopWaiting(shed);
    if (this.#choiceWithRoom(shed) === undefined) this.#rules.answer(shed, { type: 'full' });
    else this.#wait(shed);
  }

  #stopWaiting(waiter: W): void {
    if (!this.#waiters.delete(waiter)) return;
    for (const choice of waiter.resources.keys()) {
      const { wanting, preferring } = this.#resource(waiter, choice);
      wanting.delete(waiter);
      preferring.delete(waiter);
    }
  }

  #fill(name: string): void {
    const { wanting, turns } = this.#resources.get(name) as Resource<W>;
    const turnOf = ({ key }: W): number => turns.get(key) ?? 0;
    const comesFirst = (a: W, b: W): boolean =>
      (a.rank - b.rank || turnOf(a) - turnOf(b) || a.arrivedMs - b.arrivedMs) < 0;
    for (;;) {
      let next: [waiter: W, choice: number] | undefined;
      for (const waiter of wanting) {
        if (next && !comesFirst(waiter, next[0])) continue;
        const choice = waiter.resources.findIndex((each, place) => each === name && this.#isFree(waiter, place));
        if (choice >= 0) next = [waiter, choice];
      }
      if (!next) return;
      this.#grant(...next);
    }
  }
}

/** The newest request of the key that has the most waiting, in the lowest class. */
function leastDeserving<W extends Waiter>(waiters: Set<W>): W {
  const lowestRank = Math.max(...Array.from(waiters, ({ rank }) => rank));
  const byKey = Map.groupBy(
    [...waiters].filter(({ rank }) => rank === lowestRank),
    ({ key }) => key,
  );
  return [...byKey.values()].reduce((a, b) => (b.length >= a.length ? b : a)).at(-1) as W;
}
