// What is wrong with a whole provider for a spell, as against the faults that single requests meet.
import { setTimeout as sleep } from 'node:timers/promises';
import { seeded } from '../traffic/random.ts';
import { AILING } from './setup.ts';

export const SPELL_MS = { crashed: 2000, loading: 2000, dead: 2000, frozen: 8000 };
export type Ailment = keyof typeof SPELL_MS;

const REST_MS = 1500;
/** The gateway sends a provider traffic again this long after it is well, at the latest. */
const RECOVERY_MS = 10_000;

export class Ailments {
  readonly #spells: { provider: string; ailment: Ailment; from: number; until: number }[] = [];
  #stopped = false;

  of(provider: string): Ailment | undefined {
    return this.#spells.findLast((spell) => spell.provider === provider && spell.until > performance.now())?.ailment;
  }

  /** Whether the gateway could have taken this provider to be sick, or sick in this way, in that time. */
  touched(provider: string, from: number, until: number, ailment?: Ailment): boolean {
    return this.#spells.some(
      (it) =>
        it.provider === provider &&
        (ailment ?? it.ailment) === it.ailment &&
        it.from <= until &&
        it.until + RECOVERY_MS >= from,
    );
  }

  /** Makes one of the members sick, or now and then both, spell after spell until `stop`. */
  async inflict(seed: string): Promise<void> {
    const random = seeded(`${seed} ailments`);
    while (!this.#stopped) {
      const ailment = random.weighted({ crashed: 3, loading: 3, dead: 3, frozen: 2 });
      const from = performance.now();
      const sick = random.below(4) === 0 ? AILING : AILING.slice(random.below(2)).slice(0, 1);
      for (const provider of sick) this.#spells.push({ provider, ailment, from, until: from + SPELL_MS[ailment] });
      await sleep(SPELL_MS[ailment] + REST_MS);
    }
  }

  stop(): void {
    this.#stopped = true;
  }
}
