import { type AdminClient, AdminError, adminClient } from '../client/admin.ts';
import { CliError, reasonOf } from './errors.ts';
import { findRunningDev } from './local/running.ts';
import { note } from './output.ts';
import { httpUrl, isLoopback } from './values/url.ts';

const REPLY_TIMEOUT_MS = 120_000;

export interface Gateway extends AdminClient {
  /** The caller key that `iop dev` made, when this is the folder's `iop dev`. */
  devKey?: string;
}

/** A gateway's origin, from its address as people paste it: with a trailing slash, /v1 or /console. */
export function gatewayUrl(text: string): string {
  return httpUrl(text, 'IOP_URL').replace(/\/(v1|console)$/, '');
}

function explain(error: unknown, url: string): CliError {
  if (error instanceof SyntaxError || (error instanceof AdminError && error.code === 'unexpected_reply')) {
    const status = error instanceof AdminError ? ` (HTTP ${error.status})` : '';
    return new CliError(`${url} answered, but not as an IOP gateway does${status}.`, 'Check IOP_URL.');
  }
  if (error instanceof AdminError) {
    return new CliError(error.message, error.status === 401 ? `Check IOP_ADMIN_TOKEN for ${url}.` : undefined, error);
  }
  return new CliError(`Cannot reach ${url}: ${reasonOf(error)}.`, 'Check that the gateway is running, and IOP_URL.');
}

/** The gateway's refusal behind a failed call, or nothing if the call failed for another reason. */
export function refusalOf(error: unknown): AdminError | undefined {
  return error instanceof CliError && error.cause instanceof AdminError ? error.cause : undefined;
}

/** The admin client, with a deadline on each reply's start and failures put in the user's terms. */
export function gatewayAt(url: string, token: string): Gateway {
  const client = adminClient(url, token);
  return {
    url,
    async call(name, input) {
      const deadline = new AbortController();
      const timer = setTimeout(() => deadline.abort(new Error('no reply in two minutes')), REPLY_TIMEOUT_MS);
      try {
        return await client.call(name, { signal: deadline.signal, ...input });
      } catch (error) {
        throw explain(error, url);
      } finally {
        clearTimeout(timer);
      }
    },
  };
}

/** A token from the environment, refused here if it cannot be a header: fetch would quote it in its error. */
export function tokenFromEnvironment(name: string): string | undefined {
  const token = process.env[name]?.trim();
  if (token && /[^ -~]/.test(token)) throw new CliError(`${name} holds a line break or another stray character.`);
  return token || undefined;
}

/** The address of the gateway that commands talk to, if there is one. */
export function currentUrl(): string | undefined {
  return process.env.IOP_URL ? gatewayUrl(process.env.IOP_URL) : findRunningDev()?.url;
}

/** The gateway of IOP_URL and IOP_ADMIN_TOKEN, else the `iop dev` of this folder. */
export function connect(): Gateway {
  if (!process.env.IOP_URL) {
    const dev = findRunningDev();
    if (dev) return { ...gatewayAt(dev.url, dev.admin_token), devKey: dev.api_key };
    throw new CliError(
      'There is no gateway to talk to.',
      'Start `iop dev` in this folder, or set IOP_URL and IOP_ADMIN_TOKEN.',
    );
  }
  const url = gatewayUrl(process.env.IOP_URL);
  if (url.startsWith('http:') && !isLoopback(url)) {
    throw new CliError(`IOP_URL is ${url}, which would send the admin token unencrypted.`, 'Use https://.');
  }
  const token = tokenFromEnvironment('IOP_ADMIN_TOKEN');
  if (!token) throw new CliError('IOP_URL is set, but IOP_ADMIN_TOKEN is not.', `Set it to the admin token of ${url}.`);
  return gatewayAt(url, token);
}

/** `connect` for a command that changes something, which must say where. */
export function connectToChange(): Gateway {
  const gateway = connect();
  note(`Gateway: ${gateway.url}${gateway.devKey ? ' (iop dev)' : ''}`, 'dim');
  return gateway;
}
