import type { ChildProcess } from 'node:child_process';
import { freePort } from '../../test/support/http.ts';
import { scratchDir } from '../rig/cleanup.ts';
import { applyCatalog, type Gateway, startGateway } from '../rig/gateway.ts';
import { prepareRunner, type RunnerPlan, untilConnected, untilDisconnected } from '../rig/runner.ts';
import { catalogVersion, KEYS, runnerPlans } from './setup.ts';

/** The time from a kill or a drain until new calls should be unaffected by it. */
export interface Outage {
  of: 'gateway' | 'runner' | 'pool';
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

  changeCatalogWhileDraining(): Promise<void> {
    return this.#outage('pool', async () => {
      await this.gateway.admin.call('drainProvider', { params: { name: 'pool-b' } });
      await this.changeCatalog();
      await this.gateway.admin.call('resumeProvider', { params: { name: 'pool-b' } });
    });
  }

  /** The other runner goes on serving, so the outage lasts only until the gateway has noticed. */
  async killRunner(turn: number): Promise<void> {
    const runner = this.runners[turn % this.runners.length] as Runner;
    await this.#outage('runner', async () => {
      runner.process.kill('SIGKILL');
      await untilDisconnected(this.gateway, runner.plan);
    });
    runner.process = runner.start();
    await this.#untilRunnersConnect();
  }

  killGateway(): Promise<unknown> {
    this.ready = this.#outage('gateway', async () => {
      process.kill(this.gateway.pid, 'SIGKILL');
      await this.gateway.stop();
      await this.#startGateway();
      await this.#untilRunnersConnect();
    });
    return this.ready;
  }

  async #outage(of: Outage['of'], during: () => Promise<void>): Promise<void> {
    const outage = { of, from: performance.now(), until: Number.POSITIVE_INFINITY };
    this.outages.push(outage);
    await during();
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
