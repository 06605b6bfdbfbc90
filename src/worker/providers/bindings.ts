import { type Env, namedBinding } from '../env.ts';

export function secretValue(env: Env, name: string): string | undefined {
  const value = namedBinding(env, name);
  // A secret that was piped in often ends in a newline, which no header may hold.
  return typeof value === 'string' ? value.trim() || undefined : undefined;
}

export function vpcBinding(env: Env, name: string): Fetcher | undefined {
  const binding = namedBinding(env, name) as Partial<Fetcher> | undefined;
  return typeof binding?.fetch === 'function' ? (binding as Fetcher) : undefined;
}
