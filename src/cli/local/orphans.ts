import { type ChildProcess, spawn } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { basename } from 'node:path';

/** Starts a shell that waits for this process's end of a pipe to close, and then ends `child`. */
function guard(child: ChildProcess): void {
  const shell = spawn('sh', ['-c', 'read -r _; kill -9 "$0"', String(child.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.on('error', () => {});
  child.once('exit', () => shell.kill());
}

/**
 * Ends workerd even when this process is killed outright. Left behind, it would keep the port, and share its
 * databases with the next `iop dev`. Miniflare does not hand over the process, so it is noticed as it is spawned.
 */
export function preventOrphanedRuntimes(): void {
  subscribe('child_process', (message) => {
    const { process: child } = message as { process: ChildProcess };
    child.once('spawn', () => basename(child.spawnfile) === 'workerd' && guard(child));
  });
}
