import { type Catalog, secretNames } from '../../protocol/catalog.ts';
import { unreachableWhenDeployed } from '../../protocol/hosts.ts';
import { spellPath } from '../../protocol/validate.ts';
import type { Env } from '../env.ts';
import { secretValue, vpcBinding } from '../providers/bindings.ts';

/** What a valid catalog asks for that this Worker does not have. */
export function deploymentProblems(catalog: Catalog, env: Env, deployed: boolean): string[] {
  return Object.entries(catalog.providers).flatMap(([name, provider]) => {
    const problems = secretNames(provider)
      .filter((secret) => !secretValue(env, secret))
      .map((secret) => {
        const fix = deployed ? `run: iop secrets set ${secret}` : 'set that environment variable and start again';
        return `the secret ${secret} is not set; ${fix}`;
      });
    if (provider.type === 'openai' && provider.vpc && !vpcBinding(env, provider.vpc)) {
      problems.push(`the Worker has no VPC binding ${provider.vpc}; bind it with iop deploy, or remove "vpc"`);
    }
    const unreachable = deployed && unreachableWhenDeployed(provider);
    if (unreachable) problems.push(unreachable);
    return problems.map((problem) => `${spellPath(['providers', name])}: ${problem}`);
  });
}
