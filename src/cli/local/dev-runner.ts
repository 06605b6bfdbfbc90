import { isDeepStrictEqual } from 'node:util';
import { type RunnerConfig, startRunner } from '../../runner/index.ts';
import { reasonOf } from '../errors.ts';
import { type Gateway, refusalOf } from '../gateway.ts';
import { note, printable, warn } from '../output.ts';

const RUNNER_NAME = 'iop-dev';

/** The runner inside `iop dev`. */
export class DevRunner {
  #runner: ReturnType<typeof startRunner> | undefined;
  #serving: { providers: string[]; config: RunnerConfig } | undefined;

  /** Leaves a runner connected for these providers, replacing the last only if something changed. */
  async serve(gateway: Gateway, providers: string[], config: RunnerConfig | undefined): Promise<void> {
    const wanted = config && providers.length ? { providers, config } : undefined;
    if (isDeepStrictEqual(wanted, this.#serving)) return;
    await this.stop();
    if (!wanted) return;
    await gateway.call('revokeRunner', { params: { name: RUNNER_NAME } }).catch((error: unknown) => {
      if (refusalOf(error)?.status !== 404) throw error;
    });
    const { token } = await gateway.call('createRunner', { body: { name: RUNNER_NAME, providers } });
    const log = (line: string): void => note(`runner: ${printable(line)}`, 'dim');
    this.#runner = startRunner({ url: gateway.url, token, config: wanted.config, log });
    this.#runner.closed.catch((error: unknown) => {
      this.#serving = undefined;
      warn(`the runner stopped: ${reasonOf(error)}`);
    });
    await this.#runner.ready;
    this.#serving = wanted;
  }

  async stop(): Promise<void> {
    await this.#runner?.stop();
    this.#runner = undefined;
    this.#serving = undefined;
  }
}
