import { spawn } from 'node:child_process';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runConfined } from '../../src/runner/adapters/confined.ts';
import { ask, contentOf, runnerCatalog } from '../runners/support.ts';
import { startGateway, temporaryDir } from '../support/gateway.ts';
import { until } from '../support/http.ts';
import { liveProcesses } from '../support/process-group.ts';
import { spawnRunner } from '../support/runner.ts';
import { runAdapter } from './run-adapter.ts';

const alive = (pids) => liveProcesses().flatMap(({ pid }) => (pids.includes(pid) ? [pid] : []));

/** A shell script, and what it has noted in the file "$0": process ids, and its own folder. */
function script(source) {
  const dir = temporaryDir();
  const file = join(dir, 'notes');
  const notes = () => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean) : []);
  const pids = () => notes().slice(1).map(Number);
  onTestFinished(() => {
    for (const pid of alive(pids())) process.kill(pid, 'SIGKILL');
    rmSync(dir, { recursive: true, force: true });
  });
  const backend = { adapter: 'command', command: ['sh', '-c', `echo "$TMPDIR" > "$0"; ${source}`, file] };
  return { backend, pids, leftovers: () => [...alive(pids()), ...notes().slice(0, 1).filter(existsSync)] };
}

const DAEMON = '(setsid sleep 60 & echo $! >> "$0")';
/** With no parent, session or variable of the run's, nothing shows whose it is. The script waits until it is so. */
const untraceable = (program) =>
  `(setsid env -i sh -c 'echo $$ >> "$0"; ${program}' "$0" &); until [ $(wc -l < "$0") = 2 ]; do sleep 0.01; done`;

async function runnerWith(backend) {
  const gateway = await startGateway({ catalog: runnerCatalog({ p: { dispatch: 'direct' } }) });
  onTestFinished(() => gateway.stop());
  const runner = await spawnRunner(gateway, { providers: ['p'], config: { backends: { b: backend } } });
  onTestFinished(() => runner.stop());
  return { gateway, runner };
}

describe.runIf(process.platform === 'linux')('what a program leaves behind', () => {
  test('a daemon that holds stdout does not delay the reply, and goes with the folder', async () => {
    const { backend, pids, leftovers } = script(`${DAEMON}; printf done`);
    const { gateway } = await runnerWith(backend);
    expect(contentOf(await ask(gateway, 'p', 'hi', {}, { signal: AbortSignal.timeout(10_000) }))).toBe('done');
    expect([pids().length, leftovers()]).toEqual([1, []]);
  });

  test('a daemon is found even if the program exits while it is still starting', async () => {
    for (let round = 0; round < 40; round++) {
      const { backend, leftovers } = script(`setsid sh -c '(sleep 60 & echo $! >> "$0") &' "$0" > /dev/null & sleep 0`);
      expect((await runAdapter(backend, 'hi')).finish.reason).toBe('stop');
      expect(leftovers()).toEqual([]);
    }
  });

  test.each([
    ['a daemon', DAEMON],
    ['a daemon that cannot be traced', untraceable('exec sleep 60')],
  ])('with %s, a reader who lags behind the exit still gets all the output', async (_, daemon) => {
    const { backend, pids } = script(`${daemon}; echo $$ >> "$0"; yes 한글 | head -n 300000`);
    const expected = '한글\n'.repeat(300_000);
    let text = '';
    for await (const piece of runConfined(backend, { stdin: '' }, AbortSignal.timeout(10_000))) {
      text += piece;
      // What is left fits in the pipe, so the program can exit while nothing is being read.
      const left = Buffer.byteLength(expected) - Buffer.byteLength(text);
      if (left < 100_000) await until('the program to exit', () => !alive(pids().slice(1)).length);
    }
    expect(text === expected).toBe(true);
  });

  test('a daemon that cannot be traced and never stops writing does not hold the run open', async () => {
    const { backend } = script(`printf done; ${untraceable('while echo more; do :; done')}`);
    const { text, finish } = await runAdapter(backend, 'hi', { signal: AbortSignal.timeout(10_000) });
    expect([text.slice(0, 4), finish?.reason]).toEqual(['done', 'stop']);
  });

  test("the end of a run spares another run's daemon, and a stranger in its folder", async () => {
    const waiting = (source) => script(`${source}; echo "$TMPDIR"; until [ -e "$TMPDIR/go" ]; do sleep 0.02; done`);
    async function begin({ backend }) {
      const output = runConfined(backend, { stdin: '' }, new AbortController().signal);
      onTestFinished(() => output.return());
      return { output, folder: (await output.next()).value.trim() };
    }
    const [ending, other] = [waiting(DAEMON), waiting(DAEMON)];
    const { output, folder } = await begin(ending);
    await begin(other);
    const env = { ...process.env, TMPDIR: folder };
    const stranger = spawn('sh', ['-c', 'touch go; exec sleep 60'], { cwd: folder, env, detached: true });
    onTestFinished(() => void stranger.kill());

    await Array.fromAsync(output);
    expect(ending.leftovers()).toEqual([]);
    expect(alive([stranger.pid, ...other.pids()])).toHaveLength(2);
  });

  test('after kill -9 of the runner, its program, all its children and its folder go', async () => {
    const children = ['sleep 60', 'setsid sleep 60', 'setsid env -i sleep 60'].map((it) => `${it} & echo $! >> "$0"`);
    const { backend, pids, leftovers } = script(
      `trap '' TERM HUP; echo $$ >> "$0"; ${children.join('; ')}; (env -i sleep 60 & echo $! >> "$0"); ${DAEMON}; wait`,
    );
    const { gateway, runner } = await runnerWith(backend);
    const reply = ask(gateway, 'p');
    await expect.poll(() => alive(pids())).toHaveLength(6);
    expect(leftovers()).toHaveLength(7);
    await runner.stop('SIGKILL');
    await expect.poll(leftovers, { timeout: 3000 }).toEqual([]);
    await reply;
  });
});
