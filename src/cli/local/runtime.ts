import { join } from 'node:path';
import { convertV4MiniflareOptions, Miniflare, type V4MiniflareOptions, type V4WorkerOptions } from 'miniflare';
import { unstable_getMiniflareWorkerOptions } from 'wrangler';
import { packageRoot } from '../package-root.ts';
import { startFront } from './front.ts';
import { withoutNewSignalHandlers } from './signals.ts';
import { confineWorkerd } from './workerd-process.ts';

export interface RuntimeOptions {
  /** 0 picks a free port. */
  port: number;
  /** Puts a relay on `port` that makes the Worker notice at once when a caller closes its connection. */
  front?: boolean;
  stateDir: string;
  /** Secrets and plain variables, by binding name. */
  secrets: Record<string, string>;
  onLog?: (level: string, message: string) => void;
  /** The caller stops the runtime on SIGINT, SIGTERM and SIGHUP itself; otherwise they end the process at once. */
  handlesSignals?: boolean;
  /** Changes the runtime's configuration before it starts; the gateway is the first worker. */
  customize?: (workers: V4WorkerOptions[], shared: Partial<V4MiniflareOptions>) => void;
}

export interface Runtime {
  url: string;
  /** workerd's own socket, behind any front. */
  directUrl: string;
  miniflare: Miniflare;
  /** Has the front take no more calls, and end those that are open. */
  cutCalls(): void;
  stop(): Promise<void>;
}

/**
 * Runs the deployable bundle in workerd with the bindings of wrangler.toml. Callers, or the front, reach it on
 * workerd's own socket: the proxy that `wrangler dev` puts in front costs several times what the gateway does.
 */
export async function startRuntime(options: RuntimeOptions): Promise<Runtime> {
  const { workerOptions } = unstable_getMiniflareWorkerOptions(join(packageRoot, 'wrangler.toml'));
  const { modulesRules: _, ...bindings } = workerOptions;
  const workers: V4WorkerOptions[] = [
    {
      ...bindings,
      name: 'iop',
      modulesRoot: join(packageRoot, 'dist/worker'),
      modules: [{ type: 'ESModule', path: join(packageRoot, 'dist/worker/index.js') }],
      bindings: options.secrets,
      unsafeDirectSockets: [{ host: '127.0.0.1', port: options.front ? 0 : options.port }],
    },
  ];
  const shared: Partial<V4MiniflareOptions> = {
    host: '127.0.0.1',
    port: 0,
    cf: false,
    resourcePersistencePath: options.stateDir,
    handleStructuredLogs: ({ level, message }) => options.onLog?.(level, message),
  };
  options.customize?.(workers, shared);
  confineWorkerd({ ownGroup: options.handlesSignals === true });
  const create = (): Miniflare => new Miniflare(convertV4MiniflareOptions({ ...shared, workers }));
  const miniflare = options.handlesSignals ? withoutNewSignalHandlers(create) : create();
  try {
    const direct = await miniflare.unsafeGetDirectURL('iop');
    const front = options.front ? await startFront(options.port, Number(direct.port)) : undefined;
    const stop = (): Promise<void> => miniflare.dispose().finally(front?.stop);
    const cutCalls = (): void => front?.cutCalls();
    return { url: front?.url ?? direct.origin, directUrl: direct.origin, miniflare, cutCalls, stop };
  } catch (error) {
    await miniflare.dispose().catch(() => {});
    throw error;
  }
}
