import { stringify as toToml } from 'smol-toml';
import { stringify as toYaml } from 'yaml';
import { curlLine, shellWord } from './values/shell.ts';

export interface Connection {
  /** The gateway's origin. */
  url: string;
  model: string;
}

export interface ClientSettings {
  /** Where the settings go. */
  where: string;
  settings: string;
}

/** Shell lines that take the key from the environment, so that it is never printed. */
function exportLines(keyVariable: string, variables: Record<string, string>): string {
  const lines = Object.entries(variables).map(([name, value]) => `export ${name}=${shellWord(value)}`);
  return [...lines, `export ${keyVariable}="$IOP_API_KEY"`].join('\n');
}

const IN_SHELL = 'Run these in your shell, with IOP_API_KEY set to a key from `iop keys create`.';
const WITH_KEY = 'Run this with IOP_API_KEY set to a key from `iop keys create`.';

export const CLIENTS = {
  'claude-code': ({ url, model }) => ({
    where: IN_SHELL,
    settings: exportLines('ANTHROPIC_AUTH_TOKEN', {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_MODEL: model,
      ANTHROPIC_DEFAULT_OPUS_MODEL: model,
      ANTHROPIC_DEFAULT_SONNET_MODEL: model,
      ANTHROPIC_DEFAULT_HAIKU_MODEL: model,
    }),
  }),
  codex: ({ url, model }) => ({
    where: 'Put this at the top of ~/.codex/config.toml, and set IOP_API_KEY to a key from `iop keys create`.',
    settings: toToml({
      model,
      model_provider: 'iop',
      model_providers: { iop: { name: 'IOP', base_url: `${url}/v1`, env_key: 'IOP_API_KEY', wire_api: 'responses' } },
    }),
  }),
  continue: ({ url, model }) => ({
    where: 'Add this to ~/.continue/config.yaml, and IOP_API_KEY=<a key from `iop keys create`> to ~/.continue/.env.',
    settings: toYaml({
      models: [{ name: model, provider: 'openai', model, apiBase: `${url}/v1`, apiKey: `\${{ secrets.IOP_API_KEY }}` }],
    }),
  }),
  'open-webui': ({ url }) => ({
    where:
      'Start Open WebUI with these, and with IOP_API_KEY set to a key that records each of its users:\n' +
      '  iop keys create open-webui --principal-header x-openwebui-user-email',
    settings: exportLines('OPENAI_API_KEY', {
      OPENAI_API_BASE_URL: `${url}/v1`,
      ENABLE_FORWARD_USER_INFO_HEADERS: 'true',
    }),
  }),
  openai: ({ url }) => ({ where: IN_SHELL, settings: exportLines('OPENAI_API_KEY', { OPENAI_BASE_URL: `${url}/v1` }) }),
  'openai-node': ({ url, model }) => ({
    where: WITH_KEY,
    settings: `import OpenAI from 'openai';

const client = new OpenAI({ baseURL: ${JSON.stringify(`${url}/v1`)}, apiKey: process.env.IOP_API_KEY });
const messages = [{ role: 'user', content: 'Hello' }];
const reply = await client.chat.completions.create({ model: ${JSON.stringify(model)}, messages });
console.log(reply.choices[0].message.content);`,
  }),
  'openai-python': ({ url, model }) => ({
    where: WITH_KEY,
    settings: `import os
from openai import OpenAI

client = OpenAI(base_url=${JSON.stringify(`${url}/v1`)}, api_key=os.environ["IOP_API_KEY"])
messages = [{"role": "user", "content": "Hello"}]
reply = client.chat.completions.create(model=${JSON.stringify(model)}, messages=messages)
print(reply.choices[0].message.content)`,
  }),
  curl: ({ url, model }) => ({ where: WITH_KEY, settings: curlLine(url, model, '$IOP_API_KEY') }),
} satisfies Record<string, (connection: Connection) => ClientSettings>;
