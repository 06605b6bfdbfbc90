import { isInScope, type Notices } from './wire.ts';

let latest: Notices = { traceKey: '', drained: [], capture: null };

export function hearNotices(notices: Notices): void {
  latest = notices;
}

export function isCapturing(keyName: string, model: string | null): boolean {
  const { capture } = latest;
  return capture !== null && Date.now() < capture.untilMs && isInScope(capture, keyName, model);
}

export function isDrained(provider: string): boolean {
  return latest.drained.includes(provider);
}

/** A secret of this deployment, for the keyed hashes in traces. */
export function traceKey(): string {
  return latest.traceKey;
}
