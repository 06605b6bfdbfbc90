import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { killAtEnd } from './cleanup.ts';
import type { Target } from './workerd.ts';

/** The same target, reached through the front of `iop dev`. Its `pid` is the front's. */
export async function behindFront(target: Target): Promise<Target> {
  const child = killAtEnd(fork(join(import.meta.dirname, 'front-process.ts'), [new URL(target.url).port]));
  const [url] = await once(child, 'message');
  return { ...target, url, pid: child.pid as number };
}
