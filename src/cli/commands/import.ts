import type { Command } from 'commander';
import { catalogSecrets, summarize } from '../catalog/file.ts';
import { type OutputOptions, withOutputOptions, writeCatalog } from '../catalog/write.ts';
import { fileProblems } from '../files.ts';
import { plural } from '../format.ts';
import { examples } from '../help.ts';
import { convert } from '../litellm/convert.ts';
import { readYaml } from '../litellm/read.ts';
import { isMapping } from '../litellm/section.ts';
import { type JsonOption, print, printable, show } from '../output.ts';

const MAX_DEPLOYMENTS = 2000;

function importLiteLlm(file: string, options: OutputOptions & JsonOption): void {
  const config = readYaml(file);
  if (!isMapping(config) || !Array.isArray(config.model_list)) {
    throw fileProblems(file, ["model_list: missing, or not a list; give the LiteLLM proxy's config.yaml"]);
  }
  if (config.model_list.length > MAX_DEPLOYMENTS) throw fileProblems(file, ['model_list: more than 2,000 entries']);
  const { draft, leftOut, notes } = convert(config);
  const omissions = leftOut.map(({ setting, reason }) => `${setting}: ${reason}`);
  if (draft.models.size === 0) throw fileProblems(file, ['no model could be imported', ...omissions]);
  const catalog = writeCatalog(draft, options);
  const secrets = catalogSecrets(catalog);
  show(options, { file: options.output, catalog, secrets, notes, left_out: leftOut }, () => {
    print(`Wrote ${options.output}: ${summarize(catalog)}.`);
    if (secrets.length) print(`It needs these secrets, as environment variables: ${secrets.join(', ')}`);
    for (const line of notes) print(printable(line), 'yellow');
    if (omissions.length) print(`\n${plural(omissions.length, 'setting')} left out:`, 'bold');
    for (const line of omissions) print(`  ${printable(line)}`);
  });
}

export function define(command: Command): void {
  const litellm = command
    .command('litellm')
    .description('Write a catalog from a LiteLLM proxy config, and list each setting left out')
    .argument('<file>', "LiteLLM's config.yaml");
  withOutputOptions(litellm).option('--json', 'print JSON').action(importLiteLlm);
  examples(command, 'iop import litellm config.yaml', 'iop import litellm config.yaml --output staging.toml');
}
