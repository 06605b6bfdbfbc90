import { expect, test } from 'vitest';
import { Catalog } from '../../src/protocol/catalog.ts';
import { validate } from '../../src/protocol/validate.ts';

const catalog = (provider, model) => ({
  providers: { gpu: { type: 'openai', url: 'https://gpu.example.com/v1', ...provider }, office: { type: 'runner' } },
  models: { 'llama3.2': { targets: [{ provider: 'gpu' }], ...model }, other: { targets: [{ provider: 'office' }] } },
});

test.each([
  [{ max_concurency: 2 }, {}, 'providers.gpu: unknown key "max_concurency"; did you mean "max_concurrency"?'],
  [{ type: 'vllm' }, {}, 'providers.gpu.type: set type = "openai" or type = "runner"'],
  [{ url: undefined }, {}, 'providers.gpu.url: missing; add it, or set via = "runner"'],
  [{ url: 'gpu.example.com:8000' }, {}, 'providers.gpu.url: give a full URL'],
  [{ url: 'https://me:pw@gpu.example.com' }, {}, 'providers.gpu.url: put credentials in api_key_secret'],
  [{ via: 'runner' }, {}, 'providers.gpu.url: remove it'],
  [{ api_key_secret: 'sk-live-value' }, {}, 'providers.gpu.api_key_secret: give the NAME of a secret'],
  [{ api_key_secret: 'IOP_ADMIN_TOKEN' }, {}, 'providers.gpu.api_key_secret: names that start with IOP_ are reserved'],
  [{ paths: ['../pause'] }, {}, 'providers.gpu.paths[0]: give an exact path'],
  [{}, { targets: undefined }, 'models."llama3.2".targets: missing; add it'],
  [
    {},
    { targets: [{ provider: 'gpus' }] },
    'models."llama3.2".targets[0].provider: no provider is named "gpus"; did you mean "gpu"?',
  ],
  [{}, { fallbacks: ['othre'] }, 'fallbacks[0]: no model has the catalog name "othre"; did you mean "other"?'],
  [{}, { fallbacks: ['constructor'] }, 'fallbacks[0]: no model has the catalog name "constructor"'],
  [{}, { fallbacks: ['llama3.2'] }, 'fallbacks[0]: a model cannot fall back to itself'],
  [{}, { fallbacks: ['other', 'other'] }, 'fallbacks[1]: "other" is listed twice'],
  [{}, { targets: [{ provider: 'gpu', think: false }] }, 'targets[0].think: needs an engine on providers.gpu'],
  [{}, { targets: [{ provider: 'gpu', defaults: { chat: { model: 'x' } } }] }, 'targets[0].defaults.chat: "model" and'],
  [{}, { think: false }, 'models."llama3.2".think: needs an engine on providers.gpu'],
  [{}, { aliases: ['other'] }, 'models."llama3.2".aliases[0]: "other" already names the model "other"'],
  [{}, { defaults: { chat: { stream: true } } }, 'models."llama3.2".defaults.chat: "model" and "stream" are'],
  [{}, { defaults: { temperature: 1 } }, 'models."llama3.2".defaults: unknown key "temperature"'],
])('%j %j is refused with its place and its fix', (provider, model, message) => {
  const { problems } = validate(Catalog, catalog(provider, model));
  expect(problems).toEqual([expect.stringContaining(message)]);
  expect(problems[0]).not.toMatch(/sk-live|:pw/);
});

test('a URL as people type it is the same URL', () => {
  expect(validate(Catalog, catalog({ url: ' HTTPS://GPU.example.com/v1/ ' }))).toEqual(validate(Catalog, catalog()));
});
