import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { execa } from 'execa';

const PS_TIMEOUT_MS = 2000;
const MAX_LISTING_PASSES = 5;
/** Positions in /proc/PID/stat, counted from the field after the program's name. */
const STAT = { state: 0, parent: 1, group: 2, session: 3, startedAt: 19, environmentEnd: 48 };

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** The leader of its session, or of its process group where sessions are not listed. */
  readonly leader: number;
  /** Tells it from a later process with the same id. */
  readonly startedAt: number;
}

/** A /proc of another PID namespace would give the ids of strangers. */
function hasOwnProc(): boolean {
  try {
    return process.platform === 'linux' && readlinkSync('/proc/self') === String(process.pid);
  } catch {
    return false;
  }
}

/** Whether environments and start times can be read, and listing is cheap. */
export const HAS_PROC = hasOwnProc();

/** Empty once the process has gone. */
function statOf(pid: number): string[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    return stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  } catch {
    return [];
  }
}

/** 0 if it has gone, or there is no /proc. */
export function startTimeOf(pid: number): number {
  return HAS_PROC ? Number(statOf(pid)[STAT.startedAt] ?? 0) : 0;
}

/** Empty when this process has run out of file descriptors, which must not keep a run from ending. */
function listedPids(): number[] {
  try {
    return readdirSync('/proc').map(Number).filter(Boolean);
  } catch {
    return [];
  }
}

function listFromProc(since: number): ProcessEntry[] {
  const seen = new Set<number>();
  const entries: ProcessEntry[] = [];
  // A process may fork and exit between being listed and being read; the next pass has its child.
  for (let pass = 0, seenBefore = -1; pass < MAX_LISTING_PASSES && seen.size > seenBefore; pass++) {
    seenBefore = seen.size;
    for (const pid of listedPids()) {
      if (seen.has(pid)) continue;
      seen.add(pid);
      const stat = statOf(pid);
      const startedAt = Number(stat[STAT.startedAt]);
      const leader = Number(stat[STAT.session]);
      // The kernel's own threads have no session.
      if (startedAt >= since && leader > 0 && stat[STAT.state] !== 'Z') {
        entries.push({ pid, parent: Number(stat[STAT.parent]), group: Number(stat[STAT.group]), leader, startedAt });
      }
    }
  }
  return entries;
}

async function listFromPs(): Promise<ProcessEntry[]> {
  const columns = ['pid', 'ppid', 'pgid', 'stat', 'lstart'].flatMap((name) => ['-o', `${name}=`]);
  const { stdout = '' } = await execa('ps', ['-A', ...columns], {
    env: { LC_ALL: 'C' },
    reject: false,
    timeout: PS_TIMEOUT_MS,
  });
  return [...stdout.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +(.+)$/gm)].map(
    ([, pid, parent, group, start = '']) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      leader: Number(group),
      startedAt: Date.parse(start) || 0,
    }),
  );
}

/** The live processes, less those known to have started before `since`. Empty where they cannot be listed. */
export async function listProcesses(since: number): Promise<ProcessEntry[]> {
  if (HAS_PROC) return listFromProc(since);
  // Linux's ps reads /proc too, and a ps on Windows has ids of its own.
  return process.platform === 'linux' || process.platform === 'win32' ? [] : listFromPs();
}

/**
 * Whether a process was started with this `NAME=value`. It is 'unknown' for one that has just exited or is in the
 * middle of an exec, as the processes of a daemon that is detaching itself often are.
 */
export async function hasVariable(pid: number, variable: string): Promise<boolean | 'unknown'> {
  if (!HAS_PROC) return false;
  const hadEnvironment = Number(statOf(pid)[STAT.environmentEnd]) > 0;
  try {
    const read = (): Promise<string> => readFile(`/proc/${pid}/environ`, 'latin1');
    // An exec between opening and reading also gives nothing, so only a second empty read is believed.
    const environment = (await read()) || (await read());
    if (environment) return environment.split('\0').includes(variable);
    return hadEnvironment && Number(statOf(pid)[STAT.environmentEnd]) > 0 ? false : 'unknown';
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return code === 'ENOENT' || code === 'ESRCH' ? 'unknown' : false;
  }
}
