import { unwatchFile, watchFile } from 'node:fs';

const POLL_INTERVAL_MS = 100;
const QUIET_MS = 150;

/**
 * Calls `onSave` once the files have changed and gone quiet, and returns a function that stops watching. Polling by
 * path sees what file events miss: an editor's save by rename, a file that appears later, a symlink, a mounted folder.
 */
export function watchSaves(paths: string[], onSave: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  for (const path of paths) {
    watchFile(path, { interval: POLL_INTERVAL_MS }, (now, before) => {
      const neverExisted = now.mtimeMs === 0 && before.mtimeMs === 0;
      if (neverExisted) return;
      clearTimeout(timer);
      timer = setTimeout(onSave, QUIET_MS);
    });
  }
  return () => {
    clearTimeout(timer);
    for (const path of paths) unwatchFile(path);
  };
}
