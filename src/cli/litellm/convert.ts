import { unpricedUse } from '../../protocol/unpriced.ts';
import type { DraftTable } from '../catalog/toml.ts';
import { catalogWarnings } from '../catalog/warnings.ts';
import { catalogOf, type Draft } from '../catalog/write.ts';
import type { Config } from './config.ts';
import { readDeployment } from './deployment.ts';
import { doubtsAbout } from './doubts.ts';
import { FALLBACK_TRIGGERS, optedOut, readFallbacks } from './fallbacks.ts';
import { type Member, modelFields } from './model.ts';
import { ModelNames } from './names.ts';
import { Providers } from './providers.ts';
import { reasonFor } from './reasons.ts';
import { type Omission, Section } from './section.ts';
import { serviceOf } from './server.ts';
import { topLevelSettings } from './settings.ts';
import { readShared, type Sections, type Shared } from './shared.ts';

export interface Conversion {
  draft: Draft;
  leftOut: Omission[];
  notes: string[];
}

export const spellOmission = ({ setting, reason }: Omission): string => `${setting}: ${reason}`;

/** The deployments that can be imported, by their model_name. Each of the others is discarded with its reason. */
function readGroups(entries: Section[], shared: Shared, notes: string[]): Map<string, Member[]> {
  const discard = (entry: Section, reason: string): [] => {
    const name = entry.given.model_name;
    entry.discard(typeof name === 'string' ? `${name}: ${reason}` : reason);
    return [];
  };
  const deployments = entries.flatMap((entry) => {
    const deployment = readDeployment(entry, shared);
    return 'reason' in deployment ? discard(entry, deployment.reason) : [deployment];
  });
  const doubts = doubtsAbout(deployments, shared);
  const members = deployments.flatMap((deployment) => {
    const doubt = doubts.get(deployment);
    const service = doubt ? { reason: doubt } : serviceOf(deployment, shared);
    return 'reason' in service ? discard(deployment.entry, service.reason) : [{ ...deployment, ...service }];
  });
  notes.push(...members.flatMap((member) => member.notes));

  const groups = Map.groupBy(members, ({ group }) => group);
  for (const [group, kept] of groups) {
    const count = entries.filter(({ given }) => given.model_name === group).length;
    const hosts = [...new Set(kept.map(({ address }) => new URL(address.url).host))].join(', ');
    if (count > kept.length)
      notes.push(`${group} keeps ${kept.length} of its ${count} deployments, so all its prompts go to ${hosts}.`);
  }
  return groups;
}

function notesOnPrices(draft: Draft): string[] {
  const catalog = catalogOf(draft);
  const unpriced = unpricedUse(catalog, [{ budget_usd: 1 }]);
  const note = unpriced && `${unpriced.detail} LiteLLM's built-in prices are not copied. ${unpriced.fix}`;
  return [...(note ? [note] : []), ...catalogWarnings(catalog)];
}

/** The catalog that does what a LiteLLM proxy config does, and every setting that it could not keep. */
export function convert(config: Config): Conversion {
  const root = new Section(config.settings, config.environment);
  const entries = root.sections('model_list');
  const sections: Sections = {
    router: root.section('router_settings'),
    litellm: root.section('litellm_settings'),
    general: root.section('general_settings'),
  };
  const notes = [...config.notes];
  const written = entries.map(({ given: { model_name } }) =>
    model_name === undefined ? undefined : config.environment.resolve(String(model_name)),
  );
  const shared = readShared(config, root, sections, notes);
  const groups = readGroups(entries, shared, notes);
  const names = new ModelNames([...groups.keys()], sections.router.section('model_group_alias'));
  // A missing file could hold a model of any name.
  notes.push(...names.dropCatchAlls([...written, ...config.missingFiles.map(() => undefined)]));
  const fallbacksOf = readFallbacks(sections, names, optedOut(groups, shared), notes);

  const providers = new Providers();
  const models = new Map<string, DraftTable>();
  for (const [group, members] of groups) {
    const { targets, shared: common } = modelFields(members, providers);
    const [aliases, fallbacks] = [names.aliasesOf(group), fallbacksOf(group)].map((list) =>
      list.length ? list : undefined,
    );
    if (fallbacks) notes.push(FALLBACK_TRIGGERS);
    models.set(names.catalogName(group), { fields: { targets, aliases, fallbacks, ...common } });
  }
  const settings = topLevelSettings(sections, config.environment);
  const draft = { comments: [], settings, providers: providers.tables, models, backends: providers.backends.tables };

  const allNotes = [...new Set([...notesOnPrices(draft), ...providers.notes, ...notes])];
  const leftOut = [...config.leftOut, ...root.leftOut(reasonFor)];
  const omissions = leftOut.length ? ['', 'Left out:', ...leftOut.map((each) => `  ${spellOmission(each)}`)] : [];
  const comments = ['Imported from a LiteLLM config.', ...allNotes, ...omissions];
  return { draft: { ...draft, comments }, leftOut, notes: allNotes };
}
