// Where LiteLLM sends a deployment's prompts. It takes the first address of several places, and the vendor's own last,
// so a place that the import cannot see must never turn into the vendor's address.
import { BaseUrl } from '../../protocol/catalog.ts';
import { type Environment, variableIn } from './environment.ts';
import { ollamaRoot } from './ollama.ts';
import type { Section } from './section.ts';
import type { Shared } from './shared.ts';
import { baseVariablesOf, hasHostedVariables, type Vendor } from './vendors.ts';

/** An address that some place gives. */
export interface Claim {
  place: string;
  /** Undefined if it comes from a variable that is not set. */
  text: string | undefined;
  variable?: string;
  /** It is from this shell or a .env, which LiteLLM may have run with or without. */
  isAmbient?: boolean;
}

export interface Address {
  url: string;
  /** Who gave it: the deployment or its credential, a setting for all of them, or nobody. */
  origin: 'deployment' | 'shared' | 'assumed';
  /** The place to name, unless that is the config itself. */
  ambientPlace?: string;
}

export interface Refusal {
  reason: string;
}

export function claimIn(section: Section, key: string, environment: Environment): Claim | undefined {
  const written = section.written(key);
  if (written === undefined) return undefined;
  return { place: section.placeOf(key), text: environment.resolve(written), variable: variableIn(written) };
}

function variableClaims(vendor: Vendor, environment: Environment): Claim[] {
  return baseVariablesOf(vendor).flatMap((variable) => {
    const found = environment.get(variable);
    if (!found) return [];
    const isAmbient = found.source !== 'environment_variables';
    return [{ place: `${variable} in ${found.source}`, text: found.value, variable, isAmbient }];
  });
}

function urlOf({ place, text, variable }: Claim, vendor: Vendor): string | Refusal {
  if (text === undefined) return { reason: `set the variable ${variable} and import again` };
  if (/[${}<>]/.test(text)) return { reason: `${place} holds a placeholder; write the address` };
  // YAML joins a line that is indented too far to the one above, and that line may be the key's.
  if (/\s/.test(text)) return { reason: `${place} holds white space; check the line after it` };
  const url = BaseUrl.safeParse(text);
  if (!url.success) return { reason: `${place}: ${url.error.issues[0]?.message}` };
  if (vendor.engine === 'ollama') return ollamaRoot(url.data);
  const base = url.data.replace(/\/(chat\/completions|completions|embeddings)$/, '');
  return vendor.stem === 'MISTRAL' ? base.replace(/(\/v1)?$/, '/v1') : base;
}

/** The places that count. Some of them outrank a deployment's own address in some versions of LiteLLM. */
function claimsFor(own: Claim | undefined, vendor: Vendor, { routerDefaults, globals, environment }: Shared): Claim[] {
  const claims = own
    ? [own, routerDefaults.base, vendor.engine === 'ollama' ? globals.base : undefined]
    : [routerDefaults.base, vendor.takesGlobals && globals.base, ...variableClaims(vendor, environment)];
  return claims.filter((claim) => claim !== undefined);
}

/** `own` is the address of the deployment or its credential. An assumed address must still pass `doubtsAbout`. */
export function addressOf(own: Claim | undefined, vendor: Vendor, shared: Shared): Address | Refusal {
  const claims = claimsFor(own, vendor, shared);
  const urls = claims.map((claim) => urlOf(claim, vendor));
  const refusal = urls.find((url) => typeof url !== 'string');
  if (refusal) return refusal;
  const [first] = claims;
  const [url] = urls;
  if (!first || typeof url !== 'string') {
    return vendor.url ? { url: vendor.url, origin: 'assumed' } : { reason: 'it has no api_base' };
  }
  const rival = claims.find((_, index) => urls[index] !== url);
  if (rival) return { reason: `${first.place} and ${rival.place} give different addresses; keep one` };
  if (own) return { url, origin: 'deployment' };
  if (!claims.every(({ isAmbient }) => isAmbient)) return { url, origin: 'shared' };
  if (url === vendor.url) return { url, origin: 'assumed' };
  // A developer's shell often points OpenAI's clients at some gateway, even at LiteLLM itself.
  if (hasHostedVariables(vendor)) {
    return { reason: `${first.place} gives an address that LiteLLM may have run with or without; add an api_base` };
  }
  return { url, origin: 'shared', ambientPlace: first.place };
}
