import { setTimeout as sleep } from 'node:timers/promises';
import { execa, type Subprocess } from 'execa';

const LISTING_TIMEOUT_MS = 2000;
const EXIT_GRACE_MS = 1000;

/** Finds children that left their parent's process group too. Empty where there is no `ps`. */
async function descendantsOf(root: number): Promise<number[]> {
  const { stdout = '' } = await execa('ps', ['-A', '-o', 'pid=', '-o', 'ppid='], {
    reject: false,
    timeout: LISTING_TIMEOUT_MS,
  });
  const rows = stdout.split('\n').map((row) => row.trim().split(/\s+/).map(Number));
  const children = Map.groupBy(rows, ([, parent]) => parent);
  const tree = new Set([root]);
  for (const parent of tree) for (const [pid] of children.get(parent) ?? []) if (pid) tree.add(pid);
  return [...tree].slice(1);
}

function signalAll(pids: readonly number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has already gone.
    }
  }
}

/** Gives a function that ends `child`, which leads a process group, and all that it started. Later calls only wait. */
export function stopper(child: Pick<Subprocess, 'pid' | 'kill' | 'nodeChildProcess'>): () => Promise<void> {
  const { pid, nodeChildProcess } = child;
  if (pid === undefined) return async () => {};
  let running = true;
  const exited = new Promise<void>((resolve) => {
    nodeChildProcess.once('exit', () => {
      running = false;
      // Whatever it left behind in its group would hold stdout open.
      child.kill('SIGKILL');
      resolve();
    });
  });

  const stop = async (): Promise<void> => {
    const descendants = running ? await descendantsOf(pid) : [];
    signalAll(descendants, 'SIGTERM');
    if (running) child.kill('SIGTERM');
    await Promise.race([exited, sleep(EXIT_GRACE_MS, undefined, { ref: false })]);
    signalAll(descendants, 'SIGKILL');
    if (running) child.kill('SIGKILL');
    await exited;
    nodeChildProcess.stdout?.destroy();
  };
  let stopped: Promise<void> | undefined;
  return () => (stopped ??= stop());
}
