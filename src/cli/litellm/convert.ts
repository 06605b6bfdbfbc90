import { isDeepStrictEqual } from 'node:util';
import type { Draft, DraftTable } from '../catalog/write.ts';
import { freeName } from '../names.ts';
import { type Deployment, readDeployment, type Surroundings, timeoutOf } from './deployment.ts';
import { Providers } from './providers.ts';
import { reasonFor } from './reasons.ts';
import { isMapping, type Omission, Section } from './section.ts';

export interface Conversion {
  draft: Draft;
  leftOut: Omission[];
  notes: string[];
}

interface Target {
  provider: string;
  model: string;
  weight: number | undefined;
  priority: number;
}

/** The deployments that share a model_name. */
interface Group {
  deployments: Deployment[];
  targets: Target[];
  aliases: string[];
  fallbacks?: string[];
}

function surroundingsOf(
  config: Record<string, unknown>,
  root: Section,
  [router, general]: [Section, Section],
): Surroundings {
  const credentials = root.sections('credential_list').map((credential) => {
    const values = credential.section('credential_values');
    return [
      credential.text('credential_name') ?? '',
      { url: values.text('api_base'), key: values.text('api_key') },
    ] as const;
  });
  return {
    variables: isMapping(config.environment_variables) ? config.environment_variables : {},
    credentials: new Map(credentials),
    timeoutS: timeoutOf(router, 'timeout') ?? timeoutOf(general, 'request_timeout'),
  };
}

/** LiteLLM spreads a group's load by weight, and where there is none by rpm, then tpm. */
function weightsOf(deployments: Deployment[]): (number | undefined)[] {
  const have = (key: string): boolean[] => deployments.map(({ params }) => params.keys().includes(key));
  if (have('weight').includes(true)) return deployments.map(({ params }) => params.number('weight'));
  const key = deployments.length > 1 && ['rpm', 'tpm'].find((candidate) => !have(candidate).includes(false));
  return deployments.map(({ params }) => {
    if (!key) return undefined;
    const weight = params.number(key);
    params.omit(key, `kept as the target's weight but not as a limit; ${reasonFor(key)}`);
    return weight;
  });
}

function targetsOf(deployments: Deployment[], providers: Providers): Target[] {
  const weights = weightsOf(deployments);
  // A deployment with no order, or with a weight of 0, is a last resort.
  const orders = deployments.map(({ order }, index) => (weights[index] === 0 ? Infinity : (order ?? Number.MAX_VALUE)));
  const ranks = [...new Set(orders)].sort((a, b) => a - b);
  return deployments.map((deployment, index) => ({
    provider: providers.nameOf(deployment),
    model: deployment.model,
    weight: weights[index] || undefined,
    priority: ranks.indexOf(orders[index] ?? 0),
  }));
}

function readFallbacks(settings: Section[], groups: Map<string, Group>): void {
  const known = (section: Section, key: string): string[] =>
    [section.take(key) ?? []]
      .flat()
      .map(String)
      .filter((name) => groups.has(name) || section.omit(key, `${name} was not imported`));
  const forAll: string[] = [];
  for (const section of settings) {
    for (const rule of section.sections('fallbacks')) {
      for (const name of rule.keys()) {
        const group = groups.get(name);
        if (group) group.fallbacks = [...(group.fallbacks ?? []), ...known(rule, name)];
        else if (name === '*') forAll.push(...known(rule, name));
        else rule.omit(name, `${name} was not imported`);
      }
    }
    forAll.push(...known(section, 'default_fallbacks'));
  }
  for (const group of groups.values()) group.fallbacks ??= forAll;
}

function readAliases(section: Section, groups: Map<string, Group>): void {
  for (const alias of section.keys()) {
    const value = section.take(alias);
    const name = String(isMapping(value) ? value.model : value);
    if (groups.has(alias)) section.omit(alias, 'a model has that name');
    else if (groups.has(name)) groups.get(name)?.aliases.push(alias);
    else section.omit(alias, `${name} was not imported`);
  }
}

function withFallbacks(group: Group, groups: Map<string, Group>): Target[] {
  const targets = [...group.targets];
  for (const name of group.fallbacks ?? []) {
    const next = Math.max(...targets.map(({ priority }) => priority)) + 1;
    const fresh = (groups.get(name)?.targets ?? []).filter(
      (target) => !targets.some(({ provider, model }) => provider === target.provider && model === target.model),
    );
    targets.push(...fresh.map((target) => ({ ...target, priority: target.priority + next })));
  }
  return targets;
}

/** Defaults belong to a model here, not to a target, so only those on which a whole group agrees are kept. */
function sharedDefaults(deployments: Deployment[]): Record<string, unknown> | undefined {
  const shared = deployments.flatMap(({ defaults, params }) =>
    Object.entries(defaults).filter(
      ([key, value]) =>
        deployments.every((other) => isDeepStrictEqual(other.defaults[key], value)) ||
        params.omit(key, 'the deployments of this model disagree, and a default holds for all of them'),
    ),
  );
  return shared.length ? { chat: Object.fromEntries(shared) } : undefined;
}

function sharedPrice(deployments: Deployment[]): Deployment['price'] {
  const price = deployments.find((deployment) => deployment.price)?.price;
  for (const other of deployments.filter((each) => each.price && !isDeepStrictEqual(each.price, price))) {
    other.params.omit('input_cost_per_token', "a model has one price, and its first deployment's was kept");
  }
  return price;
}

/** The catalog that does what a LiteLLM proxy config does, and every setting that it could not keep. */
export function convert(config: Record<string, unknown>): Conversion {
  const root = new Section(config);
  const entries = root.sections('model_list');
  const settings: [Section, Section] = [root.section('router_settings'), root.section('litellm_settings')];
  root.section('general_settings');
  const around = surroundingsOf(config, root, settings);
  const providers = new Providers();
  const groups = new Map<string, Group>();
  const read = entries.flatMap((entry) => readDeployment(entry, around) ?? []);
  for (const [name, deployments] of Map.groupBy(read, ({ group }) => group)) {
    groups.set(name, { deployments, targets: targetsOf(deployments, providers), aliases: [] });
  }
  readFallbacks(settings, groups);
  readAliases(settings[0].section('model_group_alias'), groups);

  const models = new Map<string, DraftTable>();
  for (const [groupName, group] of groups) {
    const isPattern = groupName.includes('*');
    const aliases = isPattern ? [groupName, ...group.aliases] : group.aliases;
    const fields = {
      targets: withFallbacks(group, groups).map((target) => ({ ...target, priority: target.priority || undefined })),
      aliases: aliases.length ? aliases : undefined,
      defaults: sharedDefaults(group.deployments),
      price: sharedPrice(group.deployments),
    };
    models.set(isPattern ? freeName(groupName.replaceAll('*', 'any'), groups) : groupName, { fields });
  }
  const leftOut = root.leftOut(reasonFor);
  const comments = ['Imported from a LiteLLM config.', ...providers.notes];
  if (leftOut.length)
    comments.push('', 'Left out:', ...leftOut.map(({ setting, reason }) => `  ${setting}: ${reason}`));
  return { draft: { comments, providers: providers.tables, models }, leftOut, notes: providers.notes };
}
