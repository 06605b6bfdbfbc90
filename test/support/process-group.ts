// @ts-nocheck: untyped like all test code, though the typed benchmark imports it.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { sleep, until } from './http.ts';

const EXIT_GRACE_MS = 5000;
const KEPT_OUTPUT_CHARS = 4000;

/** Every process on the machine but the zombies, which stay where nothing reaps them. */
export function liveProcesses() {
  const listing = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,pgid=,stat=,args='], { maxBuffer: 2 ** 26 });
  return [...String(listing).matchAll(/^ *(\d+) +(\d+) +([^Z ]\S*) +(.*)$/gm)].map(
    ([, pid, group, state, command]) => ({
      pid: Number(pid),
      group: Number(group),
      state,
      command,
    }),
  );
}

/**
 * Starts a program as the leader of a process group. The group and `dir` go at `stop`, or when this process ends,
 * however it ends.
 */
export async function startGroup(command, args, { env, dir }) {
  const leader = spawn(command, args, { env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  await once(leader, 'spawn');
  // It waits for this process's end of a pipe to close, in a group of its own so that it survives Ctrl-C.
  const guard = spawn('sh', ['-c', 'read -r _; kill -s KILL -- "-$0"; rm -rf "$1"', String(leader.pid), dir], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const exited = once(leader, 'exit');
  let output = '';
  for (const pipe of [leader.stdout, leader.stderr]) {
    pipe.setEncoding('utf8').on('data', (text) => {
      output = (output + text).slice(-KEPT_OUTPUT_CHARS);
    });
  }

  const hasExited = () => leader.exitCode !== null || leader.signalCode !== null;
  let emptied = false;
  /** Once the group is empty, its id may be given to a stranger. */
  function members() {
    const found = emptied ? [] : liveProcesses().filter(({ group }) => group === leader.pid);
    emptied = found.length === 0;
    if (emptied) guard.kill('SIGKILL');
    return found;
  }

  function signal(name) {
    if (hasExited() && !members().length) return;
    try {
      process.kill(-leader.pid, name);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }

  async function stop(name = 'SIGTERM') {
    signal(name);
    // A stopped process acts on no signal but SIGKILL until it is continued.
    signal('SIGCONT');
    await Promise.race([exited, sleep(EXIT_GRACE_MS, undefined, { ref: false })]);
    signal('SIGKILL');
    await exited;
    await until(`the children of ${command} to end`, () => !members().length);
    rmSync(dir, { recursive: true, force: true });
  }

  return { pid: leader.pid, hasExited, output: () => output, members, signal, stop };
}
