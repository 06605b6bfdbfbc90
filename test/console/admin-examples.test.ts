import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { isMissing } from '../support/engines.ts';
import { ADMIN_TOKEN } from '../support/gateway.ts';
import { useGateway } from '../support/suite.ts';

const suite = useGateway();

test.skipIf(isMissing('/usr/bin/curl'))("the admin API page's examples work as written", async () => {
  const page = readFileSync(new URL('../../docs/admin-api.md', import.meta.url), 'utf8');
  const env = { IOP_URL: suite.gateway.url, IOP_ADMIN_TOKEN: ADMIN_TOKEN, no_proxy: '127.0.0.1' };
  const outputs = [];
  for (const [, command] of page.matchAll(/```sh\n(.*?)```/gs)) {
    outputs.push((await execa('bash', ['-c', command], { env })).stdout);
  }
  expect(outputs).toEqual([
    expect.stringMatching(/^\{"name":"ci","key":/),
    expect.stringMatching(/^\{"records":\[/),
    expect.stringMatching(/^\W?team,model,requests/),
  ]);
});
