import { once } from 'node:events';
import { createServer } from 'node:net';
import { CliError, hasCode, reasonOf } from '../errors.ts';
import { type Gateway, gatewayAt } from '../gateway.ts';
import { type Runtime, startRuntime } from './runtime.ts';
import { recordsSettled } from './settling.ts';
import type { DevState } from './state.ts';

async function requireFreePort(port: number): Promise<void> {
  const probe = createServer();
  try {
    await once(probe.listen(port, '127.0.0.1'), 'listening');
    await once(probe.close(), 'close');
  } catch (error) {
    const reason = hasCode(error, 'EADDRINUSE') ? 'is already in use' : `cannot be used: ${reasonOf(error)}`;
    throw new CliError(`Port ${port} ${reason}.`, 'Pick another with --port, or any free one with --port 0.');
  }
}

/** The values of `names`. Nothing else in the environment reaches the Worker. */
function secretsFromEnvironment(names: string[]): Record<string, string> {
  const missing = names.filter((name) => !process.env[name]);
  if (missing.length) {
    throw new CliError(
      `The catalog names secrets that are not in the environment: ${missing.join(', ')}.`,
      `Start it like this: ${missing.map((name) => `${name}=...`).join(' ')} iop dev`,
    );
  }
  return Object.fromEntries(names.map((name) => [name, process.env[name] ?? '']));
}

/** The Worker of one `iop dev`. */
export class LocalGateway {
  readonly #state: DevState;
  readonly #onLog: (level: string, message: string) => void;
  #port: number;
  #secrets: Record<string, string> = {};
  #runtime: Runtime | undefined;
  #startedAt = new Date();
  #callsEnded: Promise<void> | undefined;

  constructor(state: DevState, port: number, onLog: (level: string, message: string) => void) {
    this.#state = state;
    this.#port = port;
    this.#onLog = onLog;
  }

  /** Has the Worker running with these secrets. Bindings are fixed at its start, so a new one restarts it. */
  async provide(secretNames: string[]): Promise<Gateway> {
    const previous = this.#runtime && this.#secrets;
    if (!previous || secretNames.some((name) => !Object.hasOwn(previous, name))) {
      const secrets = { ...previous, ...secretsFromEnvironment(secretNames) };
      await this.stop();
      await this.#start(secrets).catch(async (error: unknown) => {
        if (previous) await this.#start(previous);
        throw error;
      });
    }
    return gatewayAt(`http://127.0.0.1:${this.#port}`, this.#state.saved.admin_token);
  }

  async #start(secrets: Record<string, string>): Promise<void> {
    await requireFreePort(this.#port);
    const { IOP_READ_TOKEN } = process.env;
    const tokens = { IOP_ADMIN_TOKEN: this.#state.saved.admin_token, ...(IOP_READ_TOKEN && { IOP_READ_TOKEN }) };
    this.#startedAt = new Date();
    this.#runtime = await startRuntime({
      port: this.#port,
      stateDir: this.#state.dataDir,
      secrets: { ...secrets, ...tokens },
      onLog: this.#onLog,
      handlesSignals: true,
      front: true,
    });
    this.#port = Number(new URL(this.#runtime.url).port || 80);
    this.#secrets = secrets;
  }

  /** Takes no more calls, ends the open ones, and waits until their records say what they used. */
  async endCalls(): Promise<void> {
    if (!this.#runtime) return;
    if (!this.#callsEnded) {
      this.#runtime.cutCalls();
      this.#callsEnded = recordsSettled(this.#runtime.directUrl, this.#state.saved.admin_token, this.#startedAt);
    }
    await this.#callsEnded;
  }

  async stop(): Promise<void> {
    await this.endCalls();
    await this.#runtime?.stop();
    this.#runtime = undefined;
    this.#callsEnded = undefined;
  }
}
