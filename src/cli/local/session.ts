import { existsSync } from 'node:fs';
import type { Catalog } from '../../protocol/catalog.ts';
import { RunnerConfig } from '../../runner/index.ts';
import { CATALOG_FILE, catalogSecrets, RUNNER_FILE, readCatalog, runnerServed, summarize } from '../catalog/file.ts';
import { publish } from '../catalog/publish.ts';
import { readToml } from '../files.ts';
import type { Gateway } from '../gateway.ts';
import { note, printError, warn } from '../output.ts';
import { demoCatalog, demoRunnerConfig } from './demo.ts';
import { type DemoProvider, startDemoProvider } from './demo-provider.ts';
import { devKey } from './dev-key.ts';
import { DevRunner } from './dev-runner.ts';
import { LocalGateway } from './gateway.ts';
import { printWorkerLog } from './request-log.ts';
import type { RunningDev } from './running.ts';
import { DevState } from './state.ts';
import { watchSaves } from './watch.ts';

export interface DevOptions {
  config?: string;
  runner?: string;
  port: number;
  state: string;
  quiet?: boolean;
}

/** What is being served, and where it came from. */
export interface Served {
  source: 'file' | 'demo' | 'applied';
  catalog: Catalog;
  runnerConfig: RunnerConfig | undefined;
}

/** One run of `iop dev`: the Worker, the runner and the demo, kept in step with the files. */
export class DevSession {
  readonly catalogFile: string;
  readonly #options: DevOptions;
  readonly #state: DevState;
  readonly #worker: LocalGateway;
  readonly #runner = new DevRunner();
  #source: Served['source'] | undefined;
  #demo: DemoProvider | undefined;
  #stopWatching: (() => void) | undefined;
  #isStopping = false;
  /** Starting, reloading and stopping take turns. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(options: DevOptions) {
    this.#options = options;
    this.catalogFile = options.config ?? CATALOG_FILE;
    this.#state = new DevState(options.state);
    this.#worker = new LocalGateway(this.#state, options.port, (level, message) => {
      if (!options.quiet || level !== 'log') printWorkerLog(level, message);
    });
  }

  start(): Promise<{ dev: RunningDev; served: Served }> {
    this.#stopWatching = watchSaves([this.catalogFile, this.#options.runner ?? RUNNER_FILE], () =>
      this.#inTurn(() => this.#reload()),
    );
    return this.#inTurn(async () => {
      const served = await this.#load();
      const gateway = await this.#serve(served);
      const api_key = await devKey(gateway, this.#state);
      return { dev: { url: gateway.url, admin_token: this.#state.saved.admin_token, api_key }, served };
    });
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#stopWatching?.();
    // Before the runner goes, or the calls that it was serving would fail over to other providers.
    await this.#worker.endCalls();
    // A start that is waiting for the runner would otherwise never give up its turn.
    await this.#runner.stop();
    await this.#inTurn(async () => {
      // A start or a reload that was under way may have brought both back.
      await this.#worker.endCalls();
      await this.#runner.stop();
      await this.#worker.stop();
      this.#demo?.stop();
    });
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }

  #readRunnerConfig(): RunnerConfig | undefined {
    const file = this.#options.runner ?? (existsSync(RUNNER_FILE) ? RUNNER_FILE : undefined);
    return file === undefined ? undefined : readToml(file, RunnerConfig);
  }

  async #load(): Promise<Served> {
    // Once a file has been served, its absence or emptiness is a save under way, not a wish for the demo.
    if (this.#options.config || this.#source === 'file' || existsSync(this.catalogFile)) {
      const catalog = readCatalog(this.catalogFile, { mayBeEmpty: this.#source === undefined });
      return { source: 'file', catalog, runnerConfig: this.#readRunnerConfig() };
    }
    const { version, catalog } = await (await this.#worker.provide([])).call('getCatalog');
    if (version > this.#state.saved.catalog_version) {
      return { source: 'applied', catalog, runnerConfig: this.#readRunnerConfig() };
    }
    this.#demo ??= await startDemoProvider();
    return { source: 'demo', catalog: demoCatalog(this.#demo.url), runnerConfig: demoRunnerConfig() };
  }

  async #serve({ source, catalog, runnerConfig }: Served): Promise<Gateway> {
    const gateway = await this.#worker.provide(catalogSecrets(catalog));
    if (source !== 'applied') this.#state.save({ catalog_version: (await publish(gateway, catalog)).version });
    this.#source = source;
    const providers = runnerServed(catalog);
    if (providers.length && !runnerConfig) {
      warn(`no runner was started for ${providers.join(', ')}: write a ${RUNNER_FILE}, or name one with --runner.`);
    }
    await this.#runner.serve(gateway, providers, runnerConfig);
    return gateway;
  }

  async #reload(): Promise<void> {
    const before = this.#state.saved.catalog_version;
    try {
      const served = await this.#load();
      await this.#serve(served);
      if (served.source !== 'file') return;
      const { catalog_version } = this.#state.saved;
      note(`Applied ${this.catalogFile} as version ${catalog_version}: ${summarize(served.catalog)}.`, 'green');
    } catch (error) {
      if (this.#isStopping) return;
      printError(error);
      if (this.#state.saved.catalog_version === before) note('Still serving the last good catalog.');
    }
  }
}
