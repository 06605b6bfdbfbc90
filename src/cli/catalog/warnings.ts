import { type Catalog, type Model, takesThink } from '../../protocol/catalog.ts';
import { spellPath } from '../../protocol/validate.ts';

/** That is right for a cloud, and a slip for an engine of one's own. */
function idleThink(name: string, { think, targets }: Model, { providers }: Catalog): string[] {
  return (think === undefined ? [] : targets).flatMap(({ provider }) => {
    const settings = providers[provider];
    return settings && !takesThink(settings)
      ? [`think of ${name} adds nothing for ${provider}, which has no engine.`]
      : [];
  });
}

/** A last resort that takes a key is likely a cloud, whose bill has nothing to do with the price of the first choice. */
function unpricedLastResorts(name: string, { targets, price }: Model, { models, providers }: Catalog): string[] {
  const firstPriority = Math.min(...targets.map(({ priority }) => priority));
  const isUnpricedFallback = !price && Object.values(models).some(({ fallbacks }) => fallbacks?.includes(name));
  return targets.flatMap((target, index) => {
    const provider = providers[target.provider];
    const takesKey = provider?.type === 'openai' && provider.api_key_secret;
    if (!takesKey || target.price || (target.priority === firstPriority && !isUnpricedFallback)) return [];
    const place = spellPath(['models', name, 'targets', index]);
    const charge = price ? `at the price of ${name}` : 'nothing';
    return [
      `${place}: ${target.provider} is a later choice that takes a key, and has no price of its own, ` +
        `so what it serves is charged ${charge}. Give that target a price.`,
    ];
  });
}

/** What is valid, but unlikely to be meant. */
export function catalogWarnings(catalog: Catalog): string[] {
  return Object.entries(catalog.models).flatMap(([name, model]) => [
    ...idleThink(name, model, catalog),
    ...unpricedLastResorts(name, model, catalog),
  ]);
}
