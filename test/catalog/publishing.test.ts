import { expect, test } from 'vitest';
import { ADMIN_TOKEN, startGateway, temporaryDir } from '../support/gateway.ts';
import { send } from '../support/http.ts';
import { catalogFor } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway();
const current = () => t.gateway.admin.call('getCatalog');

test('a change is served at once, kept in KV, and can be rolled back', async () => {
  const before = await current();
  const { version } = await t.gateway.apply(catalogFor(t.provider, { aliases: ['new'] }));
  expect((await t.gateway.chat('new')).status).toBe(200);
  const kv = await t.gateway.runtime.miniflare.getKVNamespace('CATALOG', 'iop');
  expect(await kv.get('catalog', 'json')).toEqual(await current());

  await t.gateway.admin.call('rollbackCatalog', { body: { base_version: version, to_version: before.version } });
  expect((await t.gateway.chat('new')).status).toBe(404);
  const { versions } = await t.gateway.admin.call('listCatalogVersions');
  expect(versions[0]).toMatchObject({ version: version + 1, note: `rolled back to version ${before.version}` });
});

test('an unchanged catalog keeps its version', async () => {
  const { version, catalog } = await current();
  expect((await t.gateway.apply(catalog)).version).toBe(version);
});

test('of two changes against one version, the second is refused', async () => {
  const { version: base_version } = await current();
  const results = await Promise.allSettled(
    ['a', 'b'].map((alias) =>
      t.gateway.admin.call('applyCatalog', {
        body: { base_version, catalog: catalogFor(t.provider, { aliases: [alias] }) },
      }),
    ),
  );
  expect(results.map(({ reason }) => reason?.status).toSorted()).toEqual([409, undefined]);
});

test.each([
  [{ api_key_secret: 'UNSET' }, /providers\.p: the secret UNSET is not set/],
  [{ api_key_secret: 'CATALOG' }, /the Worker has a binding of this name/],
  [{ vpc: 'GPU_NET' }, /no VPC binding GPU_NET/],
])('%j is refused, and the catalog stays as it was', async (settings, message) => {
  const before = await current();
  await expect(t.gateway.apply(catalogFor(t.provider, {}, settings))).rejects.toThrow(message);
  expect(await current()).toEqual(before);
});

test.each(['http://127.0.0.1:8000/v1', 'http://localhost:8000/v1', 'http://[::1]/v1', 'http://127.1.2.3/v1'])(
  'a deployed gateway refuses %s',
  async (url) => {
    const reply = await send(`${t.gateway.url}/admin/v1/catalog`, {
      method: 'PUT',
      headers: { host: 'iop.example.com', authorization: `Bearer ${ADMIN_TOKEN}` },
      body: { base_version: (await current()).version, catalog: catalogFor({ url }) },
    });
    expect(reply.json().error.message).toMatch(/a deployed Worker cannot reach/);
  },
);

test('after a restart the catalog is still there, and a secret that has gone is named', async () => {
  const stateDir = temporaryDir();
  const catalog = catalogFor(t.provider, {}, { api_key_secret: 'GPU_KEY' });
  const first = await startGateway({ stateDir, catalog, secrets: { GPU_KEY: 'value' } });
  await first.stop();
  const second = await startGateway({ stateDir, key: first.key });
  const [reply, { checks }] = await Promise.all([second.chat('m'), second.admin.call('runDoctor')]);
  await second.stop();
  expect(reply.json().error).toMatchObject({
    code: 'provider_unreachable',
    message: expect.stringContaining('GPU_KEY'),
  });
  expect(checks).toMatchObject([
    { check: 'secrets', result: 'fail', fix: expect.stringContaining('iop secrets set GPU_KEY') },
  ]);
});
