import type { Address } from './address.ts';
import { type Environment, variableIn } from './environment.ts';
import type { Section } from './section.ts';
import { hasHostedVariables, isHosted, keyVariablesOf, type Vendor } from './vendors.ts';

const PLACEHOLDER =
  /^(sk-)?(none|empty|null|na|n\/a|x+|any(thing)?|placeholder|unused|ignored|ollama|lm[-_ ]?studio|(fake|dummy|no)([-_]?(api[-_])?key)?(-required)?|not[-_ ]?(needed|required|used))$/i;
/** Shorter than any hosted vendor's key, and longer than the samples in guides, such as sk-1234. */
const MIN_HOSTED_KEY_LENGTH = 10;
/** Words that tell one of a vendor's keys from another, and name no other server. */
const KEY_ROLE = '(PROD(UCTION)?|DEV|STAGING|TEST|PRIMARY|SECONDARY|BACKUP|MAIN|\\d+)';

/** A secret is the name of a variable, or else one that the user must set: a literal is never copied. */
export type Secret = { variable: string } | { literal: string; isHeader?: true } | { credential: string };

export interface Secrets {
  key: Secret | undefined;
  access: { id: Secret; secret: Secret } | undefined;
}

/** What people write where a client insists on a key and the server takes none. */
export const isPlaceholder = (key: string): boolean => PLACEHOLDER.test(key);

/** A vendor whose form is not known is at least not one of the many whose keys begin with sk-. */
export const couldBeKeyOf = (key: string, { keys = /^(?!sk-)/ }: Vendor): boolean =>
  key.length >= MIN_HOSTED_KEY_LENGTH && keys.test(key);

/** Whether a key's variable names the vendor and nothing else: AZURE_OPENAI_KEY is another server's. */
export const namesVendor = (variable: string, { stem }: Vendor): boolean =>
  new RegExp(`^(${KEY_ROLE}_)?${stem}(_?AI)?(_${KEY_ROLE})?(_API)?_?(KEY|TOKEN)(_?${KEY_ROLE})?$`, 'i').test(variable);

export const isOllamaCloud = (vendor: Vendor, url: string): boolean =>
  vendor.engine === 'ollama' && /^(www\.|api\.)?ollama\.com$/.test(new URL(url).hostname);

export function secretOf(written: string | undefined, environment: Environment): Secret | undefined {
  if (written === undefined) return undefined;
  const variable = variableIn(written);
  if (!variable) return isPlaceholder(written) ? undefined : { literal: written };
  const found = environment.get(variable);
  return found?.source === 'environment_variables' && isPlaceholder(found.value ?? '') ? undefined : { variable };
}

/** The variable that LiteLLM takes a key from when the config names none, if it is set to one. */
export function usualKeyVariable(vendor: Vendor, environment: Environment): string | undefined {
  return keyVariablesOf(vendor).find((name) => !isPlaceholder(environment.get(name)?.value ?? 'none'));
}

/** A hosted vendor's key goes to its own address, or to one that a setting puts in its place, and to no other. */
export function usualKey(vendor: Vendor, { url, origin }: Address, environment: Environment): Secret | undefined {
  const set = usualKeyVariable(vendor, environment);
  if ((isHosted(vendor) && url === vendor.url) || isOllamaCloud(vendor, url))
    return { variable: set ?? (keyVariablesOf(vendor)[0] as string) };
  // OLLAMA_API_KEY is for ollama.com, and is often set beside an Ollama of one's own.
  const applies = vendor.engine !== 'ollama' && (!hasHostedVariables(vendor) || origin === 'shared');
  return set && applies ? { variable: set } : undefined;
}

/** The headers that have a counterpart: a bearer token, and a Cloudflare Access service token. */
export function secretsInHeaders(headers: Section, environment: Environment): Secrets {
  const named = (name: string): string | undefined => headers.keys().find((key) => key.toLowerCase() === name);
  const take = (key: string | undefined): Secret | undefined => secretOf(key && headers.written(key), environment);
  const [idKey, secretKey] = [named('cf-access-client-id'), named('cf-access-client-secret')];
  const [id, secret] = idKey && secretKey ? [take(idKey), take(secretKey)] : [];
  const authorization = named('authorization');
  const isBearer = authorization && /^bearer /i.test(String(headers.given[authorization]));
  const token = isBearer ? take(authorization) : undefined;
  const key = token && { ...token, isHeader: true as const };
  for (const other of headers.keys()) headers.omit(other, 'IOP adds no header but a bearer token and an Access token');
  return { key, access: id && secret && { id, secret } };
}
