import type { ChildProcess } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const stops: (() => unknown)[] = [];

/** Runs `stop` when the current workload ends, latest first. */
export function atEnd(stop: () => unknown): void {
  stops.push(stop);
}

export async function stopAll(): Promise<void> {
  for (const stop of stops.splice(0).reverse()) await stop();
}

/** Also covers Ctrl-C, on which Miniflare exits the process without waiting for anything. */
function atEndOrExit(stop: () => void): void {
  process.once('exit', stop);
  atEnd(() => {
    process.off('exit', stop);
    stop();
  });
}

export function killAtEnd<Child extends ChildProcess>(child: Child): Child {
  atEndOrExit(() => child.kill('SIGKILL'));
  return child;
}

export function scratchDir(): string {
  const dir = mkdtempSync(join(tmpdir(), 'iop-bench-'));
  atEndOrExit(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

process.setMaxListeners(0);
