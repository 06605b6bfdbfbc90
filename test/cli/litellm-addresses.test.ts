import { expect, test } from 'vitest';
import { entry, GPU_URL, imported, reasonsOf } from './support/litellm.ts';

const OTHER_URL = 'https://other.example.com/v1';

/** Imports the model `x`, which has no api_base, beside one that is beyond doubt. */
async function importX({ params, beside, siblings = [], config, ...options }) {
  const x = entry('x', { model: 'openai/gpt-4o', api_base: undefined, ...params }, beside);
  const result = await imported({ model_list: [x, entry('sure'), ...siblings], ...config }, options);
  const target = result.catalog.models.x?.targets[0];
  return { ...result, provider: result.catalog.providers[target?.provider], target };
}

const credentials = (credential_values) => ({ credential_list: [{ credential_name: 'c', credential_values }] });
const NAMES_C = { litellm_credential_name: 'c' };

test.each(
  Object.entries({
    'an undefined credential': [{ params: { model: 'openai/google/gemma', ...NAMES_C } }, 'not in credential_list'],
    "an undefined credential, on a model of OpenAI's": [{ params: NAMES_C }, 'not in credential_list'],
    'an undefined credential, on Ollama': [{ params: { model: 'ollama/m', ...NAMES_C } }, 'not in credential_list'],
    'a credential named by an unset variable': [
      { params: { litellm_credential_name: 'os.environ/C' } },
      'os.environ/C',
    ],
    "an unset variable in a credential's address": [
      { params: NAMES_C, config: credentials({ api_base: 'os.environ/U' }) },
      'variable U',
    ],
    'an unset variable in api_base': [{ params: { api_base: 'os.environ/U' } }, 'variable U'],
    'an unset variable in custom_llm_provider': [{ params: { custom_llm_provider: 'os.environ/P' } }, 'os.environ/P'],
    'an empty api_base': [{ params: { api_base: '' } }, 'litellm_params.api_base'],
    'a null api_base': [{ params: { api_base: null } }, 'litellm_params.api_base'],
    'a template in api_base': [{ params: { api_base: 'http://{{host}}/v1' } }, 'placeholder'],
    'a misspelt api_base': [{ params: { 'api-base': OTHER_URL } }, 'api-base'],
    'an api_base indented too little': [{ beside: { api_base: OTHER_URL } }, 'model_list[0].api_base'],
    "Azure's api_version": [{ params: { api_version: '2024-10-21' } }, 'api_version'],
    'OPENAI_API_BASE in the shell': [{ env: { OPENAI_API_BASE: OTHER_URL } }, 'OPENAI_API_BASE in this shell'],
    'OPENAI_BASE_URL in a .env': [{ files: { '.env': `OPENAI_BASE_URL="${OTHER_URL}"` } }, 'OPENAI_BASE_URL in .env'],
    "a vendor's own variable": [
      { params: { model: 'groq/llama-3.1-8b-instant' }, env: { GROQ_API_BASE: OTHER_URL } },
      'GROQ_API_BASE',
    ],
    'a variable that only looks like one': [{ env: { OPENAI_API_URL: OTHER_URL } }, 'OPENAI_API_URL'],
    'a variable that the file takes from an unset one': [
      { config: { environment_variables: { OPENAI_API_BASE: 'os.environ/U' } } },
      'OPENAI_API_BASE',
    ],
    'a variable that another model refers to': [
      { siblings: [entry('y', { api_base: 'os.environ/OPENAI_API_BASE' })] },
      'refers to OPENAI_API_BASE',
    ],
    'another model that only a variable can explain': [
      { siblings: [entry('y', { api_base: undefined })] },
      'y has none either',
    ],
    'litellm_settings.api_base, for a vendor that may ignore it': [
      { params: { model: 'xai/grok-4' }, config: { litellm_settings: { api_base: OTHER_URL } } },
      'litellm_settings.api_base',
    ],
    'two addresses': [
      {
        config: { litellm_settings: { api_base: GPU_URL }, environment_variables: { OPENAI_BASE_URL: OTHER_URL } },
      },
      'different addresses',
    ],
    'a missing include': [{ config: { include: ['env.yaml'] } }, 'env.yaml was not found'],
    use_litellm_proxy: [{ params: { use_litellm_proxy: true } }, 'another LiteLLM'],
    model_alias_map: [
      { config: { litellm_settings: { model_alias_map: { 'openai/gpt-4o': 'ollama/m' } } } },
      'model_alias_map',
    ],
    "a model that is not OpenAI's": [{ params: { model: 'openai/Qwen/Qwen3-32B' } }, 'not named like'],
    "OpenAI's open weights": [{ params: { model: 'openai/gpt-oss-120b' } }, 'not named like'],
    "an Ollama tag under a vendor's prefix": [{ params: { model: 'deepseek/deepseek-r1:8b' } }, 'not named like'],
    "a bare model that has a vendor's name": [{ params: { model: 'mistral' } }, 'no prefix'],
    'a placeholder key': [{ params: { api_key: 'EMPTY' } }, 'placeholder'],
    'a placeholder in OPENAI_API_KEY': [
      { env: { OPENAI_API_KEY: 'sk-no-key-required' } },
      'OPENAI_API_KEY is a placeholder',
    ],
    'a sample key in OPENAI_API_KEY': [{ env: { OPENAI_API_KEY: 'sk-1234' } }, 'OPENAI_API_KEY does not look like'],
    "OpenRouter's key": [{ params: { api_key: `sk-or-v1-canary${'0'.repeat(40)}` } }, 'does not look like'],
    "a key in place of a variable's name": [{ params: { api_key: 'os.environ/sk-canary' } }, 'another variable'],
    ...Object.fromEntries(
      ['LOCALAI_KEY', 'LITELLM_API_KEY', 'GITHUB_TOKEN', 'AZURE_OPENAI_API_KEY'].map((name) => [
        `a key in ${name}`,
        [{ params: { api_key: `os.environ/${name}` } }, name],
      ]),
    ),
    'an api_base at the top level': [{ config: { api_base: OTHER_URL } }, ': api_base is there'],
    ...Object.fromEntries(
      [
        ['config', 'router_settings'],
        ['config', 'general_settings'],
        ['params', 'extra_body'],
        ['params', 'litellm_params'],
      ].map(([part, key]) => [
        `an api_base under ${key}`,
        [{ [part]: { [key]: { api_base: OTHER_URL } } }, `${key}.api_base`],
      ]),
    ),
    'an Access token': [{ params: { extra_headers: { 'CF-Access-Client-Id': 'canary' } } }, 'extra_headers'],
    'a line that ran into api_base': [{ params: { api_base: `${OTHER_URL} api_key sk-canary` } }, 'white space'],
    "a key that is not OpenAI's": [{ params: { api_key: 'canary-of-our-own' } }, 'does not look like'],
    "another server's key": [{ params: { api_key: 'os.environ/VLLM_KEY' } }, 'VLLM_KEY'],
    'a mock_response': [{ params: { mock_response: 'hi' } }, 'mock_response'],
    'a deployment of one team': [{ beside: { model_info: { team_id: 't' } } }, 'one team'],
    'a deployment for tagged requests': [
      { params: { tags: ['public'] }, config: { router_settings: { enable_tag_filtering: true } } },
      'tagged',
    ],
  }),
)('a model is left out for %s', async (_, [setup, reason]) => {
  const result = await importX(setup);
  expect(Object.values(result.catalog.providers).map(({ url }) => url)).toEqual([GPU_URL]);
  expect(Object.keys(result.catalog.models)).toEqual(['sure']);
  expect(result.left_out.find(({ setting }) => setting === 'model_list[0]').reason).toContain(reason);
  expect(JSON.stringify(result)).not.toContain('canary');
});

test.each(
  Object.entries({
    environment_variables: { config: { environment_variables: { OPENAI_API_BASE: OTHER_URL } } },
    litellm_settings: { config: { litellm_settings: { api_base: OTHER_URL } } },
    default_litellm_params: { config: { router_settings: { default_litellm_params: { api_base: OTHER_URL } } } },
    "a credential's base_url": { params: NAMES_C, config: credentials({ base_url: OTHER_URL }) },
    'a credential in an included file': {
      params: NAMES_C,
      config: { include: ['c.yaml'] },
      files: { 'c.yaml': JSON.stringify({ include: ['config.yaml'], ...credentials({ api_base: OTHER_URL }) }) },
    },
    'a variable of the .env': { params: { api_base: 'os.environ/U' }, files: { '.env': `U=${OTHER_URL}` } },
    "the variable of a server of one's own": {
      params: { model: 'hosted_vllm/m' },
      env: { HOSTED_VLLM_API_BASE: OTHER_URL },
    },
    'a whole endpoint': { params: { api_base: `${OTHER_URL}/chat/completions` } },
  }),
)('the address is taken from %s', async (_, setup) => {
  const { provider } = await importX(setup);
  expect(provider.url).toBe(OTHER_URL);
  expect(provider.api_key_secret).toBeUndefined();
});

test.each([
  ['gpt-4o-mini', 'https://api.openai.com/v1', 'OPENAI_API_KEY'],
  ['openai/ft:gpt-4o:acme::A1b2', 'https://api.openai.com/v1', 'OPENAI_API_KEY'],
  ['openrouter/qwen/qwen3-32b:free', 'https://openrouter.ai/api/v1', 'OPENROUTER_API_KEY'],
  ['groq/openai/gpt-oss-120b', 'https://api.groq.com/openai/v1', 'GROQ_API_KEY'],
  ['mistral/open-mixtral-8x7b', 'https://api.mistral.ai/v1', 'MISTRAL_API_KEY'],
])('with no sign of another address, %s goes to its vendor, and the import says so', async (model, url, key) => {
  const { provider, notes } = await importX({
    params: { model },
    config: { litellm_settings: { langfuse_host: OTHER_URL } },
  });
  expect(provider).toMatchObject({ url, api_key_secret: key });
  expect(notes).toContain(`Prompts for x go to ${url}, as nothing names another address.`);
});

test("a key of the vendor's form, in a variable that names it, raises no doubt", async () => {
  const params = { api_key: 'os.environ/OPENAI_KEY_2', extra_headers: { 'OpenAI-Project': 'p' } };
  const { provider } = await importX({ params, env: { OPENAI_KEY_2: `sk-proj-${'a_B-'.repeat(12)}` } });
  expect(provider).toMatchObject({ url: 'https://api.openai.com/v1', api_key_secret: 'OPENAI_KEY_2' });
});

test("a size in an image model's name casts no doubt on the vendor's other models", async () => {
  const siblings = [entry('image', { model: 'openai/1024-x-1024/dall-e-2', api_base: undefined })];
  const result = await importX({ siblings });
  expect(result.provider.url).toBe('https://api.openai.com/v1');
  expect(reasonsOf(result)).toContain('write it as openai/dall-e-2');
});

test.each([
  ['legal', {}, ['team-*']],
  ['team-legal', {}, []],
  ['team-eu-*', {}, []],
  ['azure/*', {}, ['team-*']],
  ['legal', { 'team-law': 'legal' }, []],
  ['os.environ/UNSET', {}, []],
])(
  'no star takes the prompts of %s, which is left out, or of its aliases %j',
  async (name, model_group_alias, kept) => {
    const model_list = [entry('team-*'), entry('*'), entry(name, { api_base: 'os.environ/U' })];
    const { catalog, notes } = await imported({ model_list, router_settings: { model_group_alias } });
    expect(Object.values(catalog.models).flatMap(({ aliases }) => aliases)).toEqual(kept);
    expect(notes.join('\n')).toContain('The alias "*" of any is left out, since it would take the prompts');
  },
);

test('a star stays when only a wider one is left out', async () => {
  const { catalog } = await imported({ model_list: [entry('team-*'), entry('*', { model: 'openai/*' })] });
  expect(catalog.models['team-any'].aliases).toEqual(['team-*']);
});

test('an api_base settles every doubt, and an undefined credential is then a secret to set', async () => {
  const params = { api_base: 'https://api.openai.com/v1', ...NAMES_C };
  const { provider, notes } = await importX({ params, env: { OPENAI_API_BASE: OTHER_URL } });
  expect(provider).toMatchObject({ url: params.api_base, api_key_secret: 'PROVIDER_OPENAI_KEY' });
  expect(notes.join('\n')).toContain('credential "c", which this file lacks: set PROVIDER_OPENAI_KEY');
});

test('a model that loses its first choice says where all its prompts now go', async () => {
  const siblings = [entry('x', { api_base: 'os.environ/U', order: 1 })];
  const result = await importX({ params: { order: 2 }, siblings });
  expect(result.notes).toContain('x keeps 1 of its 2 deployments, so all its prompts go to api.openai.com.');
  expect(reasonsOf(result)).toContain('model_list[2]: x: set the variable U');
});

test("OpenAI's key is never assumed for another server, and a placeholder is no key", async () => {
  const model_list = [entry('a'), entry('b', { api_key: 'EMPTY' })];
  const { secrets, notes } = await imported({ model_list }, { env: { OPENAI_API_KEY: 'sk-real' } });
  expect(secrets).toEqual([]);
  expect(notes.join('\n')).toContain(`LiteLLM sends OPENAI_API_KEY to ${GPU_URL}, and IOP does not.`);
});

test('servers with like names never share a secret', async () => {
  const on = (host) => entry(host, { api_base: `https://${host}.example.com/v1`, api_key: `key-of-${host}` });
  expect((await imported({ model_list: [on('gpu-a'), on('gpu_a')] })).secrets).toHaveLength(2);
});

test.each(['OPENAI_API_KEY_PROD', 'STAGING_OPENAI_KEY'])('the key variable %s raises no doubt', async (name) => {
  const { provider } = await importX({ params: { api_key: `os.environ/${name}` } });
  expect(provider).toMatchObject({ url: 'https://api.openai.com/v1', api_key_secret: name });
});
