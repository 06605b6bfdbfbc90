import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { filesHolding } from '../support/disk.ts';
import { listen, send, sleep } from '../support/http.ts';
import { startProvider } from '../support/provider.ts';
import { catalogText, folder, startDev } from './support/cli.ts';

/** workerd sends its traces in batches, every 5 s. */
const EXPORT_INTERVAL_MS = 6000;

test("the shell's telemetry settings send nothing out of iop dev, and keep no trace on disk", async () => {
  const received = [];
  const collector = await listen((request, response) => {
    received.push(request.url);
    request.resume().on('end', () => response.end('{}'));
  });
  const provider = await startProvider();
  onTestFinished(() => Promise.all([collector.stop(), provider.stop()]));

  const settings = [
    { OTEL_EXPORTER_OTLP_ENDPOINT: collector.origin, OTEL_TRACES_SAMPLER_ARG: '1' },
    { WORKERD_OTEL: '1', X_LOCAL_OBSERVABILITY: 'true', X_LOCAL_EXPLORER: 'true', WRANGLER_SEND_METRICS: 'true' },
  ];
  const runs = settings.map(async (env) => {
    const cwd = folder({ 'iop.toml': catalogText(provider.url) });
    const dev = await startDev([], { cwd, env: { ...env, HOME: cwd, TMPDIR: cwd } });
    const reply = await send(`${dev.url}/v1/chat/completions?only-in-a-trace`, {
      headers: { 'x-api-key': dev.api_key },
      body: { model: 'm', messages: [] },
    });
    expect(reply.status).toBe(200);
    await sleep(EXPORT_INTERVAL_MS);
    expect(filesHolding(cwd, 'only-in-a-trace')).toEqual([]);
    expect(readdirSync(join(cwd, '.iop/data')).sort()).toEqual(['cache', 'do', 'kv']);
    expect((await dev.stop()).exitCode).toBe(0);
  });
  await Promise.all(runs);
  expect(received).toEqual([]);
});
