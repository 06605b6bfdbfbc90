import type { Command } from 'commander';
import { catalogSecrets } from '../catalog/file.ts';
import { type OutputOptions, printWritten, withOutputOptions, writeDraft } from '../catalog/write.ts';
import { fileProblems } from '../files.ts';
import { plural } from '../format.ts';
import { examples } from '../help.ts';
import { readConfig } from '../litellm/config.ts';
import { convert, spellOmission } from '../litellm/convert.ts';
import { type JsonOption, print, printable, show } from '../output.ts';

function importLiteLlm(file: string, options: OutputOptions & JsonOption): void {
  const config = readConfig(file);
  const { draft, leftOut, notes } = convert(config);
  const omissions = leftOut.map(spellOmission);
  if (draft.models.size === 0) throw fileProblems(file, ['no model could be imported', ...omissions]);
  const written = writeDraft(draft, options, config.files);
  const secrets = catalogSecrets(written.catalog);
  show(options, { ...written, secrets, notes, left_out: leftOut }, () => {
    printWritten(written);
    if (secrets.length) print(`It needs these secrets, as environment variables: ${secrets.join(', ')}`);
    if (notes.length) print('\nBefore you serve it:', 'bold');
    for (const line of notes) print(`  ${printable(line)}`, 'yellow');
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
