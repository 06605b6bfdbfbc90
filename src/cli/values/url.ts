import { isLoopback as isLoopbackHost } from '../../protocol/hosts.ts';
import { CliError } from '../errors.ts';

export function isLoopback(url: string): boolean {
  return isLoopbackHost(new URL(url).hostname);
}

/** An http(s) address with no trailing slash. The text is never quoted back, since it could hold a password. */
export function httpUrl(text: string, what: string): string {
  const url = /^https?:\/\//i.test(text.trim()) ? URL.parse(text) : null;
  if (!url) throw new CliError(`${what} is not a full URL.`, 'Begin it with http:// or https://.');
  if (url.username || url.password || url.search) {
    throw new CliError(`${what} must have no user name, password or query.`);
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}

/** An engine's OpenAI-compatible base URL: a bare origin means its /v1, and a bare host and port means http. */
export function baseUrl(text: string, what: string): string {
  const url = httpUrl(text.replace(/^[\w.-]+:\d+(\/|$)/, 'http://$&'), what).replace(
    /\/(models|chat\/completions)$/,
    '',
  );
  return url === new URL(url).origin ? `${url}/v1` : url;
}
