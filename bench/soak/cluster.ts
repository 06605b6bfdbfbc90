import type { ChildProcess } from 'node:child_process';
import { freePort } from '../../test/support/http.ts';
import { scratchDir } from '../rig/cleanup.ts';
import { applyCatalog, type Gateway, startGateway } from '../rig/gateway.ts';
import { prepareRunner, type RunnerPlan, untilConnected } from '../rig/runner.ts';
import { catalogVersion, KEYS, runnerPlans } from './setup.ts';

/** The time from a kill until the killed process's replacement was at work. */
export interface Outage {
  of: 'gateway' | 'runner';
  from: number;
  until: number;
}

interface Runner {
  plan: RunnerPlan;
  start: () => ChildProcess;
  process: ChildProcess;
}

/** A gateway and its runners, and the things that an operator or bad luck can do to them. */
export class Cluster {
  gateway!: Gateway;
  readonly keys: Record<string, string> = {};
  readonly runners: Runner[] = [];
  readonly outages: Outage[] = [];
  /** Log lines in which the Worker admits to a fault of its own. */
  readonly internalErrors: string[] = [];
  /** Resolves once the gateway is up. Callers wait for it, or a restart would use up the run's requests. */
  ready: Promise<unknown> = Promise.resolve();
  readonly #origin: string;
  readonly #stateDir = scratchDir();
  #port = 0;
  #version = 0;

  constructor(providerOrigin: string) {
    this.#origin = providerOrigin;
  }

  async start(): Promise<void> {
    this.#port = await freePort();
    await this.#startGateway();
    await this.changeCatalog();
    for (const [name, settings] of Object.entries(KEYS)) {
      this.keys[name] = (await this.gateway.admin.call('createKey', { body: { name, ...settings } })).key;
    }
    for (const plan of runnerPlans(this.#origin)) {
      const start = await prepareRunner(this.gateway, plan);
      this.runners.push({ plan, start, process: start() });
    }
    await this.#untilRunnersConnect();
  }

  changeCatalog(): Promise<void> {
    return applyCatalog(this.gateway.admin, catalogVersion(++this.#version, this.#origin));
  }

  async changeCatalogWhileDraining(): Promise<void> {
    await this.gateway.admin.call('drainProvider', { params: { name: 'pool-b' } });
    await this.changeCatalog();
    await this.gateway.admin.call('resumeProvider', { params: { name: 'pool-b' } });
  }

  killRunner(turn: number): Promise<void> {
    const runner = this.runners[turn % this.runners.length] as Runner;
    return this.#outage('runner', async () => {
      await new Promise((exited) => runner.process.once('exit', exited).kill('SIGKILL'));
      runner.process = runner.start();
    });
  }

  killGateway(): Promise<unknown> {
    this.ready = this.#outage('gateway', async () => {
      process.kill(this.gateway.pid, 'SIGKILL');
      await this.gateway.stop();
      await this.#startGateway();
    });
    return this.ready;
  }

  async #outage(of: Outage['of'], killAndReplace: () => Promise<void>): Promise<void> {
    const outage = { of, from: performance.now(), until: Number.POSITIVE_INFINITY };
    this.outages.push(outage);
    await killAndReplace();
    await this.#untilRunnersConnect();
    outage.until = performance.now();
  }

  async #startGateway(): Promise<void> {
    const onLog = (_: string, message: string): unknown =>
      message.includes('"event":"internal_error"') && this.internalErrors.push(message);
    this.gateway = await startGateway({ port: this.#port, stateDir: this.#stateDir, inspect: true, onLog });
  }

  async #untilRunnersConnect(): Promise<void> {
    for (const { plan } of this.runners) await untilConnected(this.gateway, plan);
  }
}
