import { afterAll, beforeAll, beforeEach } from 'vitest';
import { startGateway } from './gateway.ts';
import { catalogFor, startProvider } from './provider.ts';

/**
 * One gateway for a test file, with scripted providers that are reset before each test.
 * `catalog(...providers)` is what it starts with; by default the model `m` on the first provider.
 */
export function useGateway({ providers = 1, catalog = (provider) => catalogFor(provider), ...options } = {}) {
  const suite = {};
  beforeAll(async () => {
    suite.providers = await Promise.all(Array.from({ length: providers }, () => startProvider()));
    suite.provider = suite.providers[0];
    suite.gateway = await startGateway({ ...options, catalog: catalog(...suite.providers) });
  });
  beforeEach(() => {
    for (const provider of suite.providers) provider.reset();
  });
  afterAll(() => Promise.all([suite.gateway?.stop(), ...suite.providers.map((provider) => provider.stop())]));
  return suite;
}
