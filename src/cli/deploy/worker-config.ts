import { join } from 'node:path';
import * as z from 'zod';
import { readToml } from '../files.ts';
import { packageRoot } from '../package-root.ts';
import type { DeploySettings } from './record.ts';

const Queues = z.array(z.looseObject({ queue: z.string() }));
const Packaged = z.looseObject({
  name: z.string(),
  queues: z.object({ producers: Queues, consumers: Queues }),
});

/** The package's wrangler.toml, for a Worker of this name with its own queues, and the bundle that is already built. */
export function workerConfig(name: string, { domain, vpc }: DeploySettings): Record<string, unknown> {
  const { alias: _forBundling, ...packaged } = readToml(join(packageRoot, 'wrangler.toml'), Packaged);
  const renamed = (queues: z.output<typeof Queues>): unknown =>
    queues.map((entry) => ({ ...entry, queue: name + entry.queue.slice(packaged.name.length) }));
  const bindings = (kind: 'service' | 'tunnel'): unknown =>
    Object.entries(vpc).flatMap(([binding, target]) =>
      target.kind === kind ? [{ binding, [`${kind}_id`]: target.id }] : [],
    );
  return {
    ...packaged,
    name,
    main: join(packageRoot, 'dist/worker/index.js'),
    no_bundle: true,
    queues: { producers: renamed(packaged.queues.producers), consumers: renamed(packaged.queues.consumers) },
    vpc_services: bindings('service'),
    vpc_networks: bindings('tunnel'),
    ...(domain && { routes: [{ pattern: domain, custom_domain: true }] }),
  };
}
