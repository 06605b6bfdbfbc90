import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { killAtEnd } from './cleanup.ts';

/** A reply, as the provider writes it. */
export interface Script {
  contentType: string;
  parts: Buffer[];
  /** Before the first part. */
  delayMs?: number;
  /** Between parts. */
  gapMs?: number;
  /** Each part but the first waits for `release`. */
  lockstep?: boolean;
  /** Sends one of the parts many times over, as fast as it is taken. */
  repeat?: { part: number; times: number };
}

export type Command = Script | 'release' | 'last-body';

export interface Provider {
  origin: string;
  play(script: Script): Promise<void>;
  release(): void;
  lastBody(): Promise<Buffer>;
}

export async function startProvider(): Promise<Provider> {
  const child = killAtEnd(fork(join(import.meta.dirname, 'provider-process.ts'), { serialization: 'advanced' }));
  const answer = async <Answer>(): Promise<Answer> => (await once(child, 'message'))[0];
  const ask = <Answer>(command: Command): Promise<Answer> => {
    child.send(command);
    return answer();
  };
  return {
    origin: `http://127.0.0.1:${await answer<number>()}`,
    play: (script) => ask(script),
    release: () => child.send('release'),
    lastBody: () => ask('last-body'),
  };
}
