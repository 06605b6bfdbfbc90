import { encodeText } from './bytes.ts';

/** The credential that a request presents, in either header. */
export function presentedToken(headers: Headers): string | null {
  const authorization = headers.get('authorization');
  if (authorization && /^bearer /i.test(authorization)) return authorization.slice(7).trim();
  return headers.get('x-api-key');
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

export async function sha256Hex(text: string): Promise<string> {
  return toHex(new Uint8Array(await crypto.subtle.digest('SHA-256', encodeText(text))));
}

/** 192 random bits behind a prefix that says what the token is for. */
export function newToken(prefix: string): string {
  return `${prefix}_${toHex(crypto.getRandomValues(new Uint8Array(24)))}`;
}

export function sameSecret(presented: string, expected: string): boolean {
  const [a, b] = [encodeText(presented), encodeText(expected)];
  return a.length === b.length && crypto.subtle.timingSafeEqual(a, b);
}
