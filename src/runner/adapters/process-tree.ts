import { setTimeout as sleep } from 'node:timers/promises';
import { HAS_PROC, hasVariable, listProcesses, type ProcessEntry } from './process-table.ts';

/** Every process of a run inherits this variable, which is how a daemon is known after its parent has gone. */
export const MARK_VARIABLE = 'IOP_RUN_MARK';

const MAX_KILL_ROUNDS = 10;
const ROUND_PAUSE_MS = 2;

/** What a run's processes are known by. */
export interface RunIdentity {
  readonly mark: string;
  /** The program leads a session and a process group, both named by its id. */
  readonly program?: { readonly pid: number; readonly startedAt: number };
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has already gone.
  }
}

/**
 * The processes that one run started: those in its program's session, those with its mark, and all their descendants.
 * Having the run's folder or its stdout open is not enough, since a stranger can come by either.
 */
export class ProcessTree {
  readonly #run: RunIdentity;
  /** Start times by id. A process found once stays known after the parent that gave it away has gone. */
  readonly #known = new Map<number, number>();

  constructor(run: RunIdentity) {
    this.#run = run;
  }

  /** Asks those outside the program's process group to end. The group is the caller's to signal. */
  async signalOutsideGroup(signal: NodeJS.Signals): Promise<void> {
    const { members } = await this.#find();
    for (const { pid, group } of members) if (group !== this.#run.program?.pid) send(pid, signal);
  }

  /** Goes round until none is left, since a process may start another just before it is killed. */
  async kill(): Promise<void> {
    for (let round = 0; round < MAX_KILL_ROUNDS; round++) {
      const { members, complete } = await this.#find();
      if (complete && !members.length) return;
      for (const { pid } of members) send(pid, 'SIGKILL');
      await sleep(ROUND_PAUSE_MS);
    }
  }

  /** False where a search after the program's exit would be slow, and find nothing outside its process group. */
  get canFindOrphans(): boolean {
    return HAS_PROC || this.#known.size > 0;
  }

  async #find(): Promise<{ members: ProcessEntry[]; complete: boolean }> {
    const { mark, program } = this.#run;
    const candidates = await listProcesses(program?.startedAt ?? 0);
    const belongs = await Promise.all(
      candidates.map(
        ({ pid, leader, startedAt }) =>
          leader === program?.pid || this.#known.get(pid) === startedAt || hasVariable(pid, `${MARK_VARIABLE}=${mark}`),
      ),
    );
    const members = new Set(candidates.filter((_, index) => belongs[index] === true));
    for (const member of members) {
      this.#known.set(member.pid, member.startedAt);
      for (const other of candidates)
        if (other.parent === member.pid || other.leader === member.pid) members.add(other);
    }
    return { members: [...members], complete: !belongs.includes('unknown') };
  }
}
