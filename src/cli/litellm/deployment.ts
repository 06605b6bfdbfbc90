import { type Address, addressOf, type Refusal } from './address.ts';
import type { Section } from './section.ts';
import { type Credential, credentialIn, type Shared } from './shared.ts';
import { mayServe, VENDORS, type Vendor } from './vendors.ts';

/** LiteLLM's price list has a row for each size of an image, named like hd/1024-x-1792/dall-e-3. */
const IMAGE_PRICE_ROW = /^([a-z]+\/)?\d+-x-\d+\//;

/** One entry of model_list, as far as it says where prompts go. */
export interface Deployment {
  entry: Section;
  /** Its litellm_params, with the rest still to be taken. */
  params: Section;
  info: Section;
  group: string;
  vendor: Vendor;
  /** With its prefix. */
  writtenModel: string;
  model: string;
  address: Address;
  credential: Credential | undefined;
  /** The name of a credential that is in LiteLLM's database, or nowhere. */
  unknownCredential: string | undefined;
  writtenKey: string | undefined;
}

/** A name whose variable is not set stays as it was written, so that it is unknown rather than absent. */
function nameIn(params: Section, key: string): string | undefined {
  return params.text(key) ?? (params.given[key] ? String(params.given[key]) : undefined);
}

function splitModel(params: Section, model: string, hasAddress: boolean): [prefix: string | undefined, model: string] {
  const named = nameIn(params, 'custom_llm_provider');
  if (named) return [named, model.startsWith(`${named}/`) ? model.slice(named.length + 1) : model];
  const slash = model.indexOf('/');
  if (slash > 0) return [model.slice(0, slash), model.slice(slash + 1)];
  const isOpenAi = hasAddress
    ? !/^(claude|gemini|command)/.test(model)
    : mayServe(VENDORS.get('openai') as Vendor, model);
  return [isOpenAi ? 'openai' : undefined, model];
}

/** Why LiteLLM kept some or all of a model's prompts from this deployment, where a pool would send them. */
function restrictionOn(params: Section, info: Section, { filtersByTag }: Shared): string | undefined {
  const tags = filtersByTag ? [params.given.tags ?? []].flat() : [];
  if (params.given.mock_response) return 'it has a mock_response, so LiteLLM sends it nothing';
  if (info.given.blocked === true) return 'it is blocked';
  if (info.given.supported_environments)
    return 'it serves only some environments; remove supported_environments to import it';
  const audience = info.given.team_id ? 'one team' : tags.length && !tags.includes('default') && 'tagged requests';
  return audience
    ? `it serves only ${audience}, and IOP routes by model alone; give it a model_name of its own`
    : undefined;
}

/** Finds where one entry's prompts go, or why that cannot be known or done. */
export function readDeployment(entry: Section, shared: Shared): Deployment | Refusal {
  const group = entry.text('model_name');
  const [params, info] = [entry.section('litellm_params'), entry.section('model_info')];
  const own = credentialIn(params, shared.environment);
  const credentialName = nameIn(params, 'litellm_credential_name');
  const credential = credentialName === undefined ? undefined : shared.credentials.get(credentialName);
  const unknownCredential = credential ? undefined : credentialName;
  const base = own.base ?? credential?.base;

  const writtenModel = params.text('model');
  if (!group || !writtenModel)
    return { reason: 'it needs a model_name and a litellm_params.model, with their variables set' };
  if ((params.flag('use_litellm_proxy') || shared.usesProxy) && !writtenModel.startsWith('litellm_proxy/')) {
    return {
      reason: 'use_litellm_proxy sends it through another LiteLLM; write it as litellm_proxy/ with that api_base',
    };
  }
  const [prefix, named] = splitModel(params, writtenModel, base !== undefined);
  if (!prefix) return { reason: 'its model has no prefix to say who serves it; add one, like hosted_vllm/' };
  const vendor = VENDORS.get(prefix);
  if (!vendor)
    return { reason: `"${prefix}" is not known to speak the OpenAI API; if it does, add it as a provider by hand` };
  // LiteLLM's own marker for a model that it calls by the Responses API.
  const model = prefix === 'openai' ? named.replace(/^responses\//, '') : named;
  if (!model || model.includes('*')) return { reason: 'a wildcard names no model; list the models that you use' };
  const restriction = restrictionOn(params, info, shared);
  if (restriction) return { reason: restriction };
  if (unknownCredential && !base) {
    return {
      reason: `its credential "${unknownCredential}" is not in credential_list, and may hold its address; add it there, or add an api_base`,
    };
  }

  const address = addressOf(base, vendor, shared);
  if ('reason' in address) return address;
  if (address.origin === 'assumed' && IMAGE_PRICE_ROW.test(model)) {
    return { reason: `its model names a size; write it as ${prefix}/${model.replace(IMAGE_PRICE_ROW, '')}` };
  }
  const globalKey = vendor.takesGlobals && vendor.engine !== 'ollama' ? shared.globals.key : undefined;
  const writtenKey =
    own.key ?? credential?.key ?? (unknownCredential ? undefined : (shared.routerDefaults.key ?? globalKey));
  return {
    entry,
    params,
    info,
    group,
    vendor,
    writtenModel,
    model,
    address,
    credential,
    unknownCredential,
    writtenKey,
  };
}
