import type { HealthState } from '../../capacity/health.ts';

export function logFailedCheck(error: unknown): void {
  console.error(JSON.stringify({ event: 'health_check_failed', error: `${error}` }));
}

export function logChanges(before: HealthState, after: HealthState): void {
  const log = (event: string, these: HealthState, those: HealthState): void => {
    for (const { provider, model, path, cause } of these.outages) {
      if (those.outages.some((it) => it.provider === provider && it.model === model && it.path === path)) continue;
      console.warn(JSON.stringify({ event, provider, model: model || undefined, path, cause }));
    }
  };
  log('provider_down', after, before);
  log('provider_recovered', before, after);
}
