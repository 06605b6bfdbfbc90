import { stringify } from 'yaml';
import { folder, iop, jsonOf } from './cli.ts';

export const GPU_URL = 'https://gpu.example.com/v1';

/** An entry of model_list, on a server of one's own unless `params` says otherwise. */
export const entry = (model_name, params = {}, rest = {}) => ({
  model_name,
  litellm_params: { model: 'openai/m', api_base: GPU_URL, ...params },
  ...rest,
});

export const configFolder = (config, files = {}) =>
  folder({ 'config.yaml': stringify(config, { aliasDuplicateObjects: false }), ...files });

/** What `iop import litellm --json` prints for a config. */
export function imported(config, { env, files } = {}) {
  return jsonOf(iop('import litellm config.yaml --json', { cwd: configFolder(config, files), env }));
}

export const reasonsOf = ({ left_out }) => left_out.map(({ setting, reason }) => `${setting}: ${reason}`).join('\n');
