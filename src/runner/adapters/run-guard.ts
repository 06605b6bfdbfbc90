import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { extname, join } from 'node:path';
import type { RunIdentity } from './process-tree.ts';

/** The build puts it beside this code, as JavaScript. */
const CLEAN_UP_SCRIPT = join(import.meta.dirname, `clean-up-runs${extname(import.meta.filename)}`);

/**
 * Each line on stdin lists the open runs, and stdin closes when the runner ends, however it ends. A shell does the
 * waiting because it costs next to no memory; Node starts only if a run was left open.
 */
const WATCHER = 'runs=[]; while read -r line; do runs=$line; done; [ "$runs" = [] ] || exec "$0" "$1" "$runs"';

export interface OpenRun extends RunIdentity {
  readonly folder: string;
}

const openRuns = new Map<string, OpenRun>();
let watcherInput: Socket | undefined;

function startWatcher(): Socket | undefined {
  // In a session of its own, it is spared by a signal to the runner's group. It needs none of the runner's secrets.
  const watcher = spawn('/bin/sh', ['-c', WATCHER, process.execPath, CLEAN_UP_SCRIPT], {
    cwd: '/',
    env: { PATH: process.env.PATH },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // Runs go on without one, and the next change starts another.
  const forget = (): void => {
    watcherInput = undefined;
  };
  watcher.on('error', forget).on('exit', forget).unref();
  return (watcher.stdin as Socket | undefined)?.on('error', () => {}).unref();
}

function tellWatcher(): void {
  if (process.platform === 'win32') return;
  try {
    watcherInput ??= startWatcher();
  } catch {
    // Some failures to spawn, such as a lack of memory, are thrown and not emitted.
  }
  watcherInput?.write(`${JSON.stringify([...openRuns.values()])}\n`);
}

/** Until it is released, a run's processes and folder are cleaned up even if this process is killed outright. */
export class RunGuard {
  readonly mark = randomUUID();
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
    this.setProgram(undefined);
  }

  /** Unset it once the program has gone, since its id may then be given to a stranger. */
  setProgram(program: RunIdentity['program']): void {
    openRuns.set(this.mark, { mark: this.mark, folder: this.folder, program });
    tellWatcher();
  }

  release(): void {
    openRuns.delete(this.mark);
    tellWatcher();
  }
}
