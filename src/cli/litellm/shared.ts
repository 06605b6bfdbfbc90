import { type Claim, claimIn } from './address.ts';
import type { Config } from './config.ts';
import { type Fields, fieldsIn } from './defaults.ts';
import type { Environment } from './environment.ts';
import type { Section } from './section.ts';
import { sharedTimeouts, type Timeouts } from './timeouts.ts';

export interface Sections {
  router: Section;
  litellm: Section;
  general: Section;
}

/** Where to call and with which key, as some part of the config gives them. */
export interface Credential {
  section: Section;
  base: Claim | undefined;
  key: string | undefined;
}

/** What the rest of the config says about all deployments. */
export interface Shared {
  environment: Environment;
  missingFiles: string[];
  credentials: Map<string, Credential>;
  /** Those of router_settings.default_litellm_params. */
  routerDefaults: Credential;
  /** Those of litellm_settings. */
  globals: Credential;
  /** The top level and each group of settings, where an address may have been misplaced. */
  settings: Section[];
  /** Every call goes to another LiteLLM. */
  usesProxy: boolean;
  filtersByTag: boolean;
  fields: Fields;
  timeouts: Timeouts;
  concurrency: number | undefined;
}

export function credentialIn(section: Section, environment: Environment): Credential {
  const base = claimIn(section, 'api_base', environment) ?? claimIn(section, 'base_url', environment);
  return { section, base, key: section.written('api_key') };
}

export function readShared(
  { environment, missingFiles }: Config,
  root: Section,
  { router, litellm, general }: Sections,
  notes: string[],
): Shared {
  const credentials = root.sections('credential_list').map((credential) => {
    const values = credentialIn(credential.section('credential_values'), environment);
    return [credential.text('credential_name') ?? '', values] as const;
  });
  const defaults = router.section('default_litellm_params');
  const usage = general.flag('always_include_stream_usage') && { stream_options: { include_usage: true } };
  const fields = fieldsIn(defaults);
  return {
    environment,
    missingFiles,
    // Of two with one name, LiteLLM takes the first.
    credentials: new Map(credentials.toReversed()),
    routerDefaults: credentialIn(defaults, environment),
    globals: credentialIn(litellm, environment),
    settings: [root, router, litellm, general],
    usesProxy: litellm.flag('use_litellm_proxy') || /^true$/i.test(environment.get('USE_LITELLM_PROXY')?.value ?? ''),
    filtersByTag: router.flag('enable_tag_filtering'),
    fields: { ...fields, standard: { ...usage, ...fields.standard } },
    timeouts: sharedTimeouts(router, litellm, defaults, notes),
    concurrency: router.number('default_max_parallel_requests'),
  };
}
