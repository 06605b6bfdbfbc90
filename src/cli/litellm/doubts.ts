// The signs that a deployment with no address was not meant for its vendor's own.
import { SecretName } from '../../protocol/catalog.ts';
import { spellPath } from '../../protocol/validate.ts';
import type { Deployment } from './deployment.ts';
import { variableIn } from './environment.ts';
import { couldBeKeyOf, isPlaceholder, namesVendor } from './keys.ts';
import { isMapping, type Section } from './section.ts';
import type { Shared } from './shared.ts';
import { baseVariablesOf, isHosted, keyVariablesOf, mayServe } from './vendors.ts';

const ADDRESS_KEY =
  /api.?bas|bas.*url|^base$|(^|[^a-z])(url|uri|host|endpoint)|^api.?(version|type)$|^azure|credential/i;
/** Settings of all models have many URLs and hosts that are not a provider's. */
const SHARED_ADDRESS_KEY = /^(openai.)?(api.?base|base.?url)$/i;
/** The headers that hosted vendors take. Any other is for something in between, such as Cloudflare Access. */
const VENDOR_HEADER = /^(openai-.+|http-referer|x-title|user-agent)$/i;
const MAX_DEPTH = 4;
const ADDRESS_SUFFIXES = ['API_BASE', 'BASE_URL', 'API_BASE_URL', 'API_URL', 'API_HOST', 'URL', 'ENDPOINT'];

type Sign = (deployment: Deployment, shared: Shared) => string | undefined;

function strayKeyIn(section: Section, pattern: RegExp, except?: string): string | undefined {
  const key = Object.keys(section.given).find((name) => name !== except && pattern.test(name));
  // With no space after its colon, a setting's value is part of its name.
  return key && section.placeOf(key.replace(/:.*/s, ''));
}

function addressUnder(value: unknown, path: PropertyKey[], depth = 0): string | undefined {
  if (!isMapping(value) || depth > MAX_DEPTH) return undefined;
  const places = Object.entries(value).map(([key, inner]) =>
    SHARED_ADDRESS_KEY.test(key) ? spellPath([...path, key]) : addressUnder(inner, [...path, key], depth + 1),
  );
  return places.find(Boolean);
}

/** An address that is empty, misspelt or indented wrongly. */
const strayAddress: Sign = ({ entry, params, info, credential }, { routerDefaults, settings }) => {
  const except = credential && 'litellm_credential_name';
  const own = [entry, params, info, ...(credential ? [credential.section] : [])];
  const place = [
    ...own.map((each) => strayKeyIn(each, ADDRESS_KEY, except)),
    strayKeyIn(routerDefaults.section, ADDRESS_KEY),
    ...[...own, routerDefaults.section].map(({ given, path }) => addressUnder(given, path)),
    ...settings.map((each) => strayKeyIn(each, SHARED_ADDRESS_KEY)),
  ].find(Boolean);
  return place && `${place} is there`;
};

const foreignHeader: Sign = ({ vendor, params }, { routerDefaults, globals }) => {
  if (!isHosted(vendor)) return undefined;
  const places = [params, routerDefaults.section, globals.section].flatMap((section) =>
    ['extra_headers', 'headers'].flatMap((key) => {
      const headers = section.given[key];
      const isForeign = isMapping(headers) && !Object.keys(headers).every((name) => VENDOR_HEADER.test(name));
      return isForeign ? [section.placeOf(key)] : [];
    }),
  );
  return places[0] && `${places[0]} has a header that may be for a proxy`;
};

const unreadFile: Sign = (_, { missingFiles: [name] }) => name && `the included ${name} was not found`;

const mappedModel: Sign = ({ writtenModel }, { globals }) => {
  const map = globals.section.given.model_alias_map;
  return isMapping(map) && Object.hasOwn(map, writtenModel) ? 'model_alias_map renames its model' : undefined;
};

const addressVariable: Sign = ({ vendor }, { environment }) => {
  const unset = baseVariablesOf(vendor).find((name) => environment.isReferenced(name) && !environment.get(name));
  if (unset) return `the config refers to ${unset}, which is not set here`;
  const names = isHosted(vendor) ? ADDRESS_SUFFIXES.map((suffix) => `${vendor.stem}_${suffix}`) : [];
  const name = names.find(
    (each) => environment.get(each) && environment.get(each)?.value?.replace(/\/$/, '') !== vendor.url,
  );
  return name && `${name} is set in ${environment.get(name)?.source}`;
};

const foreignModel: Sign = ({ vendor, model }) =>
  mayServe(vendor, model) ? undefined : `${model} is not named like a model there`;

const foreignKey: Sign = ({ vendor, writtenKey }, { environment }) => {
  if (!isHosted(vendor)) return undefined;
  const variable = writtenKey === undefined ? keyVariablesOf(vendor)[0] : variableIn(writtenKey);
  if (variable && !namesVendor(variable, vendor)) {
    // What follows os.environ/ is sometimes the key itself.
    const name = SecretName.safeParse(variable).success ? variable : 'another variable';
    return `its key is in ${name}, not in ${keyVariablesOf(vendor)[0]}`;
  }
  const key = variable ? environment.get(variable)?.value : writtenKey;
  const subject = variable ?? 'its api_key';
  if (key && isPlaceholder(key)) return `${subject} is a placeholder`;
  return key && !couldBeKeyOf(key, vendor) ? `${subject} does not look like a key for there` : undefined;
};

const SIGNS = [unreadFile, addressVariable, foreignModel, foreignKey, strayAddress, foreignHeader, mappedModel];

/**
 * Why each deployment whose address was assumed must be left out, if it must. Call it once the whole config has been
 * read, since one entry may give away a variable that holds for the others.
 */
export function doubtsAbout(deployments: Deployment[], shared: Shared): Map<Deployment, string> {
  const assumed = deployments.filter(({ address }) => address.origin === 'assumed');
  // A model that the vendor lacks can have worked only by a variable, which redirects the vendor's real models too.
  const redirected = assumed.filter((each) => foreignModel(each, shared) && !strayAddress(each, shared));
  const doubts = assumed.flatMap((deployment) => {
    const { vendor, address } = deployment;
    const witness = redirected.find((other) => other.vendor === vendor);
    const sign =
      SIGNS.map((find) => find(deployment, shared)).find(Boolean) ??
      (witness &&
        `${witness.group} has none either, which suggests that LiteLLM ran with ${baseVariablesOf(vendor).at(-1)}`);
    const reason = `it has no api_base, and may not be meant for ${address.url}: ${sign}. Add the api_base, even if it is that one`;
    return sign ? [[deployment, reason] as const] : [];
  });
  return new Map(doubts);
}
