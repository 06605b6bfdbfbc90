import type { Environment } from './environment.ts';
import type { Section } from './section.ts';
import type { Sections } from './shared.ts';

const RETENTION_KEY = 'maximum_spend_logs_retention_period';
const MAX_RETENTION_DAYS = 3650;
const DAYS: Record<string, number> = { s: 1 / 86_400, m: 1 / 1440, h: 1 / 24, d: 1, w: 7, mo: 30 };

function retentionDays(general: Section): number | undefined {
  const text = general.text(RETENTION_KEY);
  if (text === undefined) return undefined;
  const [, count, unit = 'd'] = /^(\d+) ?(mo|[smhdw])?$/.exec(text) ?? [];
  const days = Math.ceil(Number(count) * (DAYS[unit] ?? Number.NaN));
  return days >= 1 ? Math.min(days, MAX_RETENTION_DAYS) : general.omit(RETENTION_KEY, 'it should be a span, like 30d');
}

/** The catalog's top-level keys. */
export function topLevelSettings({ litellm, general }: Sections, environment: Environment): Record<string, unknown> {
  const cors = environment.get('LITELLM_CORS_ORIGINS');
  const origins = cors?.source === 'environment_variables' ? cors.value?.split(',') : undefined;
  return {
    cors_origins: origins?.map((origin) => origin.trim()).filter(Boolean),
    preview: litellm.flag('turn_off_message_logging') ? false : undefined,
    retention_days: retentionDays(general),
  };
}
