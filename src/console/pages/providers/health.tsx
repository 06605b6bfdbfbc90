import type { VNode } from 'preact';
import type { AdminOutput } from '../../../client/admin.ts';
import type { ProviderStatus } from '../../../protocol/admin/providers.ts';
import { useSession } from '../../lib/session.ts';
import { type Query, useQuery } from '../../lib/use-query.ts';
import { Status } from '../../ui/figures.tsx';

// Each load probes every provider, so it is frequent only while someone waits for a drain to finish.
const REFRESH_MS = 15_000;
const DRAINING_REFRESH_MS = 2000;

const isDraining = ({ drained, running }: ProviderStatus): boolean => drained && running > 0;

export function useProviders(): Query<AdminOutput<'getStatus'>> {
  const { call } = useSession();
  return useQuery((signal) => call('getStatus', { signal }), {
    everyMs: (status) => (status?.providers.some(isDraining) ? DRAINING_REFRESH_MS : REFRESH_MS),
  });
}

export function Health({ provider }: { provider: ProviderStatus }): VNode {
  if (isDraining(provider)) return <Status tone="busy" text="Draining" />;
  if (provider.drained) return <Status tone="idle" text="Drained" />;
  return provider.up ? <Status tone="good" text="Up" /> : <Status tone="bad" text="Down" />;
}
