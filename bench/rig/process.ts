import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const QUIET_WINDOW_MS = 60;
const QUIET_CPU_MS = 1;
const MAX_SETTLE_MS = 10_000;

/** A process or a thread may end between being listed and being read. */
function readIfAlive(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/** User and kernel time of all threads. The scheduler counts it in nanoseconds, where /proc/PID/stat has 10 ms. */
export function cpuMs(pid: number): number {
  const threads = readdirSync(`/proc/${pid}/task`);
  const nanoseconds = threads.map((thread) =>
    Number(readIfAlive(`/proc/${pid}/task/${thread}/schedstat`).split(' ')[0]),
  );
  return nanoseconds.reduce((sum, each) => sum + each, 0) / 1e6;
}

function statusMb(pid: number, field: string): number {
  return Number(readFileSync(`/proc/${pid}/status`, 'utf8').match(`${field}:\\s+(\\d+)`)?.[1]) / 1024;
}

export const rssMb = (pid: number): number => statusMb(pid, 'VmRSS');
export const peakRssMb = (pid: number): number => statusMb(pid, 'VmHWM');
export const resetPeakRss = (pid: number): void => writeFileSync(`/proc/${pid}/clear_refs`, '5');

/** The workerd processes that this process has started. */
export function ownWorkerds(): number[] {
  if (process.platform !== 'linux') throw new Error('CPU and memory are read from /proc, so this needs Linux.');
  const ours = new RegExp(`^\\d+ \\(workerd\\) [^Z] ${process.pid} `);
  return readdirSync('/proc')
    .map(Number)
    .filter((pid) => pid > 0 && ours.test(readIfAlive(`/proc/${pid}/stat`)));
}

/** Waits until the process has all but stopped using CPU. */
export async function untilQuiet(pid: number): Promise<void> {
  for (let waitedMs = 0; waitedMs < MAX_SETTLE_MS; waitedMs += QUIET_WINDOW_MS) {
    const before = cpuMs(pid);
    await sleep(QUIET_WINDOW_MS);
    if (cpuMs(pid) - before < QUIET_CPU_MS) return;
  }
}
