import type { Finding } from '../../capacity/health.ts';
import { isReachedByRunner } from '../../catalog/route.ts';
import type { Routes } from '../../catalog/routes.ts';
import { noRunner } from '../../runners/channel.ts';
import type { RunnerCapacities } from './runner-capacities.ts';

/** In place of a model, for what concerns no one model. No request has it, so it moves no traffic. */
export const SOME_RUNNER = '';

/** What is wrong with each model that the catalog has a provider's runners serve, by what their pool last said. */
export function backendFindings(routes: Routes, name: string, runners: RunnerCapacities): [string, Finding][] {
  const [provider, capacity] = [routes.provider(name), runners.get(name)];
  if (!provider || !capacity || !isReachedByRunner(provider)) return [];
  const findings: [string, Finding][] = [];
  if (provider.type === 'runner') {
    const models = [...new Set(routes.servedBy(name).map(({ servedModel }) => servedModel))];
    const servesAnother = !capacity.missing && models.some((model) => runners.backend(name, model));
    const lack = capacity.runners === 0 ? 'No runner is connected.' : capacity.missing;
    for (const model of models) {
      const backend = runners.backend(name, model);
      if (backend?.fault) findings.push([model, backend.fault]);
      else if (!backend)
        findings.push([model, { cause: lack ?? noRunner(name, model).message, partial: servesAnother }]);
    }
    if (models.length === 0 && lack) findings.push([SOME_RUNNER, { cause: lack }]);
  }
  // Runners look again at what is down only when they are probed, and an outage is what keeps the probes coming.
  if (capacity.anyFault)
    findings.push([SOME_RUNNER, { cause: `On one runner: ${capacity.anyFault.cause}`, partial: true }]);
  return findings;
}
