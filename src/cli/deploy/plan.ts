import { InvalidArgumentError } from 'commander';
import type { Catalog } from '../../protocol/catalog.ts';
import { unreachableWhenDeployed } from '../../protocol/hosts.ts';
import { spellPath } from '../../protocol/validate.ts';
import { askSecret, canAsk } from '../ask.ts';
import { catalogSecrets } from '../catalog/file.ts';
import { CliError } from '../errors.ts';
import { type DeploySettings, VpcTarget } from './record.ts';

export function parseVpc(text: string, earlier: DeploySettings['vpc'] = {}): DeploySettings['vpc'] {
  const [, binding, kind, id] = /^([A-Z_][A-Z0-9_]*)=(\w+):([\w-]+)$/.exec(text) ?? [];
  const target = VpcTarget.safeParse({ kind, id });
  if (!binding || !target.success) throw new InvalidArgumentError('Give NAME=service:ID or NAME=tunnel:ID.');
  return { ...earlier, [binding]: target.data };
}

export function parseDomain(text: string): string {
  const domain = text.toLowerCase().replace(/^https:\/\/|\/$/g, '');
  if (!/^[a-z0-9-]+(\.[a-z0-9-]+)+$/.test(domain))
    throw new InvalidArgumentError('Give a hostname, like ai.example.com.');
  return domain;
}

/** What the deployed gateway would refuse in this catalog, found before anything is uploaded. */
export function obstacles(catalog: Catalog, { vpc }: DeploySettings): string[] {
  return Object.entries(catalog.providers).flatMap(([name, provider]) => {
    const binding = provider.type === 'openai' ? provider.vpc : undefined;
    const problem =
      binding && !Object.hasOwn(vpc, binding)
        ? `say what ${binding} reaches, with --vpc ${binding}=service:ID or --vpc ${binding}=tunnel:ID`
        : unreachableWhenDeployed(provider);
    return problem ? [`${spellPath(['providers', name])}: ${problem}`] : [];
  });
}

/** Values for the secrets that the catalog names and the Worker lacks. One that it has is never replaced. */
export async function missingSecrets(catalog: Catalog, existing: string[]): Promise<Record<string, string>> {
  const names = catalogSecrets(catalog).filter((name) => !existing.includes(name));
  const unset = names.filter((name) => !process.env[name]);
  if (unset.length && !canAsk()) {
    throw new CliError(
      `The Worker needs secrets that are not in the environment: ${unset.join(', ')}.`,
      'Set each as an environment variable, or run this in a terminal to be asked. Nothing was deployed.',
    );
  }
  const secrets: Record<string, string> = {};
  for (const name of names) secrets[name] = process.env[name] || (await askSecret(`The value of ${name}`));
  return secrets;
}
