import { setTimeout as sleep } from 'node:timers/promises';
import type { Subprocess } from 'execa';
import { startTimeOf } from './process-table.ts';
import { ProcessTree } from './process-tree.ts';
import type { RunGuard } from './run-guard.ts';

const EXIT_GRACE_MS = 1000;

export interface ProgramLife {
  /** Resolves when the program has exited and what it left running has been killed. */
  readonly ended: Promise<void>;
  /** Ends the program and all that it started. Later calls only wait. */
  stop(): Promise<void>;
}

/** Call it in the same turn as the spawn of `child`, which leads a process group: until then its id cannot be reused. */
export function superviseProgram(
  child: Pick<Subprocess, 'pid' | 'kill' | 'nodeChildProcess'>,
  guard: RunGuard,
): ProgramLife {
  const { pid, nodeChildProcess } = child;
  if (pid === undefined) return { ended: Promise.resolve(), stop: async () => {} };
  const program = { pid, startedAt: startTimeOf(pid) };
  const tree = new ProcessTree({ mark: guard.mark, program });
  guard.setProgram(program);

  let running = true;
  const exited = new Promise<void>((resolve) => {
    nodeChildProcess.once('exit', () => {
      running = false;
      resolve();
    });
  });
  const ended = exited.then(async () => {
    // The tree goes first: a child is found through its parent only while the parent lives.
    if (tree.canFindOrphans) await tree.kill();
    child.kill('SIGKILL');
    guard.setProgram(undefined);
  });

  const stop = async (): Promise<void> => {
    if (running) await tree.signalOutsideGroup('SIGTERM');
    if (running) child.kill('SIGTERM');
    await Promise.race([exited, sleep(EXIT_GRACE_MS, undefined, { ref: false })]);
    if (running) child.kill('SIGKILL');
    await ended;
  };
  let stopped: Promise<void> | undefined;
  return { ended, stop: () => (stopped ??= stop()) };
}
