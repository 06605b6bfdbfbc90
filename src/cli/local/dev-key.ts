import type { AdminClient } from '../../client/admin.ts';
import { keyState } from '../keys/describe.ts';
import { freeName } from '../names.ts';
import type { DevState } from './state.ts';

/** The caller key of earlier runs, or a new one if that was revoked, rotated or has expired. */
export async function devKey(gateway: AdminClient, state: DevState): Promise<string> {
  const { keys } = await gateway.call('listKeys');
  const saved = state.saved.api_key;
  if (saved && keys.some((key) => key.hint && saved.endsWith(key.hint) && keyState(key) === 'active')) return saved;
  const name = freeName('dev', new Set(keys.map((key) => key.name)));
  const { key } = await gateway.call('createKey', { body: { name } });
  state.save({ api_key: key });
  return key;
}
