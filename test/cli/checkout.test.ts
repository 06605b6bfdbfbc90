import { appendFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { freePort, send, until } from '../support/http.ts';
import { startProvider } from '../support/provider.ts';
import { catalogText, copyOfProject, folder, iop, jsonOf, ROOT, run, startDev } from './support/cli.ts';

const checkout = copyOfProject();
const script = (...args) => run(join(checkout, 'scripts/iop'), args);
const OFFLINE = { CLOUDFLARE_CF_FETCH_ENABLED: 'false', WRANGLER_SEND_METRICS: 'false', WRANGLER_HIDE_BANNER: 'true' };

test('scripts started at once share one build, even past the lock of a script that died', async () => {
  const dead = run('true', []);
  await dead;
  symlinkSync(String(dead.pid), join(checkout, '.setup-lock'));
  const results = await Promise.all([script('--version'), script('--version'), script('--version')]);
  expect(results.map(({ stdout }) => stdout)).toEqual(Array(3).fill(manifest.version));
  expect(results.filter(({ stderr }) => stderr.includes('iop: building'))).toHaveLength(1);
  expect(readdirSync(checkout).filter((name) => /^\.(setup-lock|build-)/.test(name))).toEqual([]);
});

test('a running gateway keeps its console through a build', async () => {
  const dev = await startDev([], { bin: join(checkout, 'bin/iop.js') });
  appendFileSync(join(checkout, 'src/cli/main.ts'), '\n');
  const building = script('--version');
  const statuses = new Set();
  await until(
    'the build to end',
    async () => {
      statuses.add((await fetch(`${dev.url}/console`, { method: 'HEAD' })).status);
      return building.seen.exited;
    },
    100_000,
  );
  expect(building.seen.stderr).toContain('iop: building');
  expect([...statuses]).toEqual([200]);
  await dev.stop();
});

test('plain wrangler dev takes its admin token from .dev.vars, and serves what iop apply publishes', async () => {
  const [provider, port] = await Promise.all([startProvider(), freePort()]);
  const env = { IOP_URL: `http://127.0.0.1:${port}`, IOP_ADMIN_TOKEN: 'from-dev-vars-0123456789' };
  writeFileSync(join(checkout, '.dev.vars'), `IOP_ADMIN_TOKEN=${env.IOP_ADMIN_TOKEN}\n`);
  const flags = `dev --local --ip 127.0.0.1 --port ${port} --inspector-port 0`.split(' ');
  const wrangler = run(process.execPath, [join(ROOT, 'node_modules/wrangler/bin/wrangler.js'), ...flags], {
    cwd: checkout,
    env: OFFLINE,
  });
  await wrangler.prints('stdout', 'Ready on');

  await jsonOf(iop('apply --json', { cwd: folder({ 'iop.toml': catalogText(provider.url) }), env }));
  const { key } = await jsonOf(iop('keys create me --json', { env }));
  const reply = await send(`${env.IOP_URL}/v1/chat/completions`, {
    headers: { 'x-api-key': key },
    body: { model: 'm' },
  });
  expect(reply.json().choices[0].message.content).toBe('hello');
  wrangler.kill();
  await Promise.all([wrangler, provider.stop()]);
});
