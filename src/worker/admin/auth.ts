import { presentedToken, sameSecret } from '../credentials.ts';
import type { Env } from '../env.ts';
import { GatewayError } from '../errors.ts';

export type Role = 'admin' | 'read';

export function requireRole(env: Env, headers: Headers, needed: Role): Role {
  const token = presentedToken(headers) ?? '';
  if (env.IOP_ADMIN_TOKEN && sameSecret(token, env.IOP_ADMIN_TOKEN)) return 'admin';
  if (!env.IOP_READ_TOKEN || !sameSecret(token, env.IOP_READ_TOKEN)) {
    throw new GatewayError('invalid_api_key', 'That is not the admin token of this gateway.');
  }
  if (needed === 'admin') throw new GatewayError('forbidden', 'This token is read-only. Use the admin token.');
  return 'read';
}
