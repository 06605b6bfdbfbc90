import type { KeySettings } from './admin/keys.ts';
import type { Catalog } from './catalog.ts';

const MAX_NAMES_LISTED = 8;

export type BudgetedKey = Partial<Pick<KeySettings, 'models' | 'budget_usd'>> & { name?: string };

export interface UnpricedUse {
  detail: string;
  fix: string;
  /** Some key is refused on every model that it may use. */
  locksOut: boolean;
}

function listed(names: Iterable<string>): string {
  const all = [...new Set(names)];
  const more = all.length - MAX_NAMES_LISTED;
  return all.slice(0, MAX_NAMES_LISTED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

function subjectOf(keys: BudgetedKey[]): string {
  const names = keys.flatMap(({ name }) => name ?? []);
  return `A key with a budget in USD${names.length ? ` (${listed(names)})` : ''}`;
}

/** What these keys cannot use because a USD budget admits only calls that have a price; nothing if all is priced. */
export function unpricedUse(catalog: Catalog, keys: BudgetedKey[]): UnpricedUse | undefined {
  const models = Object.entries(catalog.models).map(([name, { aliases, price, targets }]) => {
    const unpriced = targets.filter((target) => !(target.price ?? price));
    const isRefused = unpriced.length === targets.length;
    const skipped = isRefused ? [] : unpriced.map(({ provider }) => `${name} on ${provider}`);
    return { name, aliases, isRefused, skipped };
  });
  const affected = keys.flatMap((key) => {
    if (!key.budget_usd) return [];
    const usable = models.filter(
      ({ name, aliases }) => key.models?.some((allowed) => allowed === name || aliases.includes(allowed)) ?? true,
    );
    const unpriced = usable.filter(({ isRefused, skipped }) => isRefused || skipped.length);
    return unpriced.length ? [{ key, unpriced, isLockedOut: usable.every(({ isRefused }) => isRefused) }] : [];
  });
  if (affected.length === 0) return undefined;

  const unpriced = [...new Set(affected.flatMap((each) => each.unpriced))];
  const refused = unpriced.filter(({ isRefused }) => isRefused).map(({ name }) => name);
  const skipped = unpriced.flatMap((model) => model.skipped);
  const effects = [
    ...(refused.length ? [`is refused with 429 on ${listed(refused)}`] : []),
    ...(skipped.length ? [`is never served by ${listed(skipped)}`] : []),
  ];
  const have = refused.length + skipped.length > 1 ? 'have' : 'has';
  return {
    detail: `${subjectOf(affected.map(({ key }) => key))} ${effects.join(' and ')}, which ${have} no price.`,
    fix: 'Add a price in the catalog, where price = { input = 0 } means free, or use a budget in tokens.',
    locksOut: affected.some(({ isLockedOut }) => isLockedOut),
  };
}
