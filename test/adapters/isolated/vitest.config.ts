import { networkInterfaces } from 'node:os';
import { defineConfig } from 'vitest/config';

if (Object.keys(networkInterfaces()).join() !== 'lo') {
  throw new Error('These tests run only in a network namespace; start them through real-agents.test.ts.');
}

export default defineConfig({
  test: { include: ['test/adapters/isolated/*.inside.ts'], testTimeout: 90_000, hookTimeout: 90_000 },
});
