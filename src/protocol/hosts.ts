import type { Provider } from './catalog.ts';

export function isLoopback(hostname: string): boolean {
  return /^(127\.\d+\.\d+\.\d+|\[::1\]|(.+\.)?localhost\.?)$/.test(hostname);
}

/** Why a Worker on Cloudflare could not call this provider, if it could not. */
export function unreachableWhenDeployed(provider: Provider): string | undefined {
  if (provider.type !== 'openai' || !provider.url || provider.vpc) return undefined;
  const { hostname } = new URL(provider.url);
  const isBareIp = /^(\[.*\]|[\d.]+)$/.test(hostname);
  if (!isLoopback(hostname) && !isBareIp) return undefined;
  return `a deployed Worker cannot reach ${hostname}; use a Tunnel hostname, "vpc" or via = "runner"`;
}
