import * as z from 'zod';
import { BaseUrl, ProviderName } from '../protocol/catalog.ts';
import { BackendName, HeartbeatSeconds, MAX_BACKENDS } from '../protocol/runner-frames.ts';
import { table } from '../protocol/validate.ts';
import { Backend } from './adapters/index.ts';

const Tunnel = table({ url: BaseUrl.describe("The engine's base URL, usually ending in /v1.") });

/** The contents of runner.toml. */
export const RunnerConfig = table({
  heartbeat_s: HeartbeatSeconds.default(5).describe('Either end gives up on the other after three are missed.'),
  backends: z
    .record(BackendName, Backend)
    .refine((backends) => Object.keys(backends).length <= MAX_BACKENDS, `a runner serves at most ${MAX_BACKENDS}`)
    .default({})
    .describe("By the name that a target's `model` gives."),
  tunnels: z.record(ProviderName, Tunnel).default({}).describe('By the name of a provider that has via = "runner".'),
});
export type RunnerConfig = z.output<typeof RunnerConfig>;
