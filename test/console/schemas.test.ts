import { readFileSync } from 'node:fs';
import { Validator } from '@seriousme/openapi-schema-validator';
import Ajv from 'ajv';
import Ajv2020 from 'ajv/dist/2020.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { generatedFiles } from '../../scripts/schemas.mjs';
import { adminRoutes } from '../../src/protocol/admin/index.ts';
import { Catalog } from '../../src/protocol/catalog.ts';
import { startGateway } from '../support/gateway.ts';
import { catalogFor, startProvider } from '../support/provider.ts';
import { connectRunner } from '../support/runner.ts';

const files = generatedFiles();
const [openApi, catalogSchema] = files.map(({ text }) => JSON.parse(text));

test('the committed documents match the zod schemas', () => {
  for (const { url, text } of files) {
    expect(readFileSync(url, 'utf8') === text, `${url.pathname} is stale. Refresh it with: npm run schemas`).toBe(true);
  }
});

describe('the OpenAPI document', () => {
  test('is valid OpenAPI 3.1', async () => {
    expect(await new Validator().validate(structuredClone(openApi))).toEqual({ valid: true });
  });

  test('describes the real request and reply of every call, and a real error', async () => {
    const provider = await startProvider();
    const catalog = catalogFor(provider, { price: { input: 1 }, defaults: { chat: { stop: ['a'], top_k: 1 } } });
    catalog.providers.office = { type: 'runner' };
    const gateway = await startGateway({ catalog });
    const config = { backends: { echo: { adapter: 'command', command: ['cat'] } } };
    const runner = await connectRunner(gateway, { providers: ['office'], config });
    onTestFinished(async () => {
      await runner.stop();
      await Promise.all([gateway.stop(), provider.stop()]);
    });
    const { id } = await gateway.recordOf(await gateway.chat('m', { metadata: { workspace: 'w' } }));
    await gateway.recordOf(await gateway.chat('no-such-model'));

    const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(openApi, 'api');
    const misfits = ({ content }, value) => {
      ajv.validate(`api${content['application/json'].schema.$ref}`, value);
      return ajv.errors;
    };
    const inputs = {
      applyCatalog: { body: { base_version: 1, catalog: { ...catalog, preview: false } } },
      getCatalogVersion: { params: { version: '1' } },
      rollbackCatalog: { body: { base_version: 2, to_version: 1 } },
      createKey: { body: { name: 'k', team: 't', models: ['m'], budget_usd: 1.5, period: 'day' } },
      importKeys: { body: { keys: [{ name: 'old', sha256: 'AB'.repeat(32) }] } },
      updateKey: { params: { name: 'k' }, body: { rpm: 5, team: null } },
      rotateKey: { params: { name: 'k' }, body: {} },
      creditKey: { params: { name: 'k' }, body: { usd: -1 } },
      revokeKey: { params: { name: 'k' } },
      getRequest: { params: { id } },
      getUsage: { query: { by: 'key,team,day' } },
      startCapture: { body: { key: 'test', duration_s: 60 } },
      drainProvider: { params: { name: 'p' } },
      resumeProvider: { params: { name: 'p' } },
      createRunner: { body: { name: 'r', providers: ['office'] } },
      revokeRunner: { params: { name: 'r' } },
    };
    const operations = Object.values(openApi.paths).flatMap(Object.values);
    for (const [call, route] of Object.entries(adminRoutes)) {
      const { requestBody, responses } = operations.find(({ operationId }) => operationId === call);
      if (requestBody) expect(misfits(requestBody, inputs[call].body), call).toBeNull();
      const reply = await gateway.admin.call(call, inputs[call]);
      if (route.response) {
        expect(misfits(responses[200], reply), call).toBeNull();
        // Parsing drops unknown fields, so this finds any that the document leaves out.
        expect(route.response.parse(reply), call).toEqual(reply);
      } else {
        expect(Object.keys(responses[200].content), call).toContain(reply.headers.get('content-type').split(';')[0]);
        await reply.text();
      }
    }
    const refusal = await (await fetch(`${gateway.url}/admin/v1/keys`)).json();
    expect(misfits(openApi.components.responses.Error, refusal)).toBeNull();
  });
});

describe('the JSON Schema of iop.toml', () => {
  const fits = new Ajv().compile(catalogSchema);
  const withModel = (model, provider) => catalogFor({ url: 'https://gpu.example.com/v1' }, model, provider);

  test.each([
    ['an empty file', {}],
    ['nested defaults', withModel({ defaults: { chat: { chat_template_kwargs: { a: [1, true] } } } })],
    [
      'spellings that IOP tidies',
      {
        ...withModel({}, { url: 'HTTPS://a.example/v1/', paths: ['/v1/tokenize'] }),
        cors_origins: ['https://App.example/'],
      },
    ],
  ])('accepts %s, as IOP does', (_, catalog) => {
    expect([fits(catalog), Catalog.safeParse(catalog).success]).toEqual([true, true]);
  });

  test.each([
    ['a misspelt key', withModel({ alias: ['a'] })],
    ['a model with no target', withModel({ targets: [] })],
    ['an unknown engine', withModel({}, { engine: 'tgi' })],
    ["a secret's value in place of its name", withModel({}, { api_key_secret: 'sk-abc' })],
  ])('refuses %s, as IOP does', (_, catalog) => {
    expect([fits(catalog), Catalog.safeParse(catalog).success]).toEqual([false, false]);
  });
});
