import type { Catalog, Model, Provider, PublishedCatalog } from '../../protocol/catalog.ts';
import { GatewayError } from '../errors.ts';
import type { Caller } from '../ledger/types.ts';
import { policyOf } from './policy.ts';
import type { Route, Target } from './route.ts';

function targetsOf(name: string, { models, providers }: Catalog): Target[] {
  const model = models[name] as Model;
  return model.targets.map((target) => ({
    modelName: name,
    providerName: target.provider,
    provider: providers[target.provider] as Provider,
    servedModel: target.model ?? name,
    weight: target.weight,
    priority: target.priority,
    price: target.price ?? model.price,
    policy: policyOf(model, target),
    echo: model.echo,
  }));
}

/** `pieces` is a pattern split at its stars. */
function matches(pieces: string[], name: string): boolean {
  const [first = '', ...rest] = pieces;
  const last = rest.pop() ?? '';
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (const piece of rest) {
    const found = name.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return name.length - last.length >= at && name.endsWith(last);
}

/** A published catalog, indexed for requests. */
export class Routes {
  readonly version: number;
  readonly publishedAt: string | null;
  readonly catalog: Catalog;
  /** By catalog name and by every alias that has no star. */
  readonly named = new Map<string, Route>();
  /** What providers' `paths` add to the list of endpoints. */
  readonly extraPaths: ReadonlySet<string>;
  readonly #patterns: { pieces: string[]; route: Route }[] = [];

  constructor({ version, published_at, catalog }: PublishedCatalog) {
    this.version = version;
    this.publishedAt = published_at;
    this.catalog = catalog;
    const targets = new Map(Object.keys(catalog.models).map((name) => [name, targetsOf(name, catalog)]));
    for (const [name, model] of Object.entries(catalog.models)) {
      const withFallbacks = [name, ...(model.fallbacks ?? [])].flatMap((each) => targets.get(each) ?? []);
      const route = { name, model, targets: targets.get(name) ?? [], withFallbacks };
      this.named.set(name, route);
      for (const alias of model.aliases) {
        if (alias.includes('*')) this.#patterns.push({ pieces: alias.split('*'), route });
        else this.named.set(alias, route);
      }
    }
    this.#patterns.sort((a, b) => b.pieces.join('').length - a.pieces.join('').length);
    this.extraPaths = new Set(
      Object.values(catalog.providers).flatMap((provider) => (provider.type === 'openai' && provider.paths) || []),
    );
  }

  /** An exact name wins, then the pattern with the most literal text. */
  resolve(name: string): Route | undefined {
    return this.named.get(name) ?? this.#patterns.find(({ pieces }) => matches(pieces, name))?.route;
  }

  /** The targets that one provider serves. */
  servedBy(providerName: string): Target[] {
    return Object.keys(this.catalog.models).flatMap((name) =>
      (this.named.get(name) as Route).targets.filter((target) => target.providerName === providerName),
    );
  }

  provider(name: string): Provider | undefined {
    return Object.hasOwn(this.catalog.providers, name) ? this.catalog.providers[name] : undefined;
  }
}

export function mayUse({ models }: Caller, modelName: string): boolean {
  return models === null || models.includes(modelName);
}

/** Also for a model that the key may not use, so that a key learns nothing of those. */
export function modelNotFound(name: string): GatewayError {
  const message = `There is no model ${JSON.stringify(name.slice(0, 64))} for this key. GET /v1/models lists them.`;
  return new GatewayError('model_not_found', message, { param: 'model' });
}
