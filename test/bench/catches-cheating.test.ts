import { afterEach, describe, expect, test } from 'vitest';
import { checkNothingHeld } from '../../bench/measure/fidelity.ts';
import { callerOf, gatewaySubject } from '../../bench/measure/subject.ts';
import { stopAll } from '../../bench/rig/cleanup.ts';
import { startProvider } from '../../bench/rig/provider.ts';
import { checkRecords } from '../../bench/rig/records.ts';
import { startRoute } from '../../bench/rig/routes.ts';
import { startScript } from '../../bench/rig/workerd.ts';
import { streamed } from '../../bench/traffic/traffic.ts';

const traffic = streamed('chat', [{ role: 'user', content: 'hi' }], 20, 1);

/** A proxy that sends the provider's reply through a TransformStream with this `transform`. */
async function proxyWith(transform) {
  const provider = await startProvider();
  await provider.play(traffic.reply);
  const proxy = await startScript(`export default { async fetch(request) {
    const reply = await fetch('${provider.origin}', request);
    return new Response(reply.body.pipeThrough(new TransformStream({ ${transform} })), reply);
  } };`);
  return { provider, subject: gatewaySubject(proxy, 'direct') };
}

describe.runIf(process.platform === 'linux')('the benchmark fails a gateway that', () => {
  afterEach(stopAll);

  test('holds a chunk until the next one comes', async () => {
    const { provider, subject } = await proxyWith(
      'transform(chunk, out) { if (this.held) out.enqueue(this.held); this.held = chunk; }',
    );
    await expect(checkNothingHeld(subject, provider, traffic)).rejects.toThrow('chunk 1 of 21 was held back');
  });

  test('flushes chunks on a timer', async () => {
    const { provider, subject } = await proxyWith(
      'async transform(chunk, out) { await scheduler.wait(20); out.enqueue(chunk); }',
    );
    await expect(checkNothingHeld(subject, provider, traffic)).rejects.toThrow('nine chunks in ten were held back');
  });

  test('changes a byte of the reply', async () => {
    const { subject } = await proxyWith('transform(chunk, out) { chunk[10] ^= 1; out.enqueue(chunk); }');
    await expect(callerOf(subject, traffic)()).rejects.toThrow('wrong reply');
  });

  test('has no record of a request', async () => {
    const gateway = await startRoute('direct', (await startProvider()).origin);
    await expect(checkRecords(gateway, ['req_missing'])).rejects.toThrow('1 of 1 requests have no record');
  });
});
