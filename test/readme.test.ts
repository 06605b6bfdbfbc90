import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { chunk, DONE, replyStream } from './support/provider.ts';
import { useGateway } from './support/suite.ts';

const ROOT = join(import.meta.dirname, '..');
const t = useGateway();

test("the README's program streams a reply", async () => {
  t.provider.reply = replyStream(chunk({ content: 'Hel' }), chunk({ content: 'lo' }, 'stop'), DONE);
  const [, program] = /```js\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));
  const input = program.replace('http://127.0.0.1:8787', t.gateway.url);
  const options = { cwd: ROOT, input, env: { IOP_API_KEY: t.gateway.key } };
  expect((await execa(process.execPath, ['--input-type=module'], options)).stdout).toBe('Hello');
});
