import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { OllamaUrl } from '../../runner/adapters/ollama-http.ts';
import { RunnerConfig, type RunnerOptions, startRunner } from '../../runner/index.ts';
import { CliError } from '../errors.ts';
import { checked, readToml } from '../files.ts';
import { currentUrl, tokenFromEnvironment } from '../gateway.ts';
import { examples } from '../help.ts';
import { note, printable } from '../output.ts';
import { isLoopback } from '../values/url.ts';

const DEFAULT_FILE = 'runner.toml';

interface Options {
  config?: string;
  ollama?: string;
}

function gateway(): Pick<RunnerOptions, 'url' | 'token'> {
  const url = currentUrl();
  if (!url) throw new CliError('IOP_URL is not set.', "Set it to the gateway's address.");
  if (url.startsWith('http:') && !isLoopback(url)) {
    throw new CliError(`IOP_URL is ${url}, which would send the token and every prompt unencrypted.`, 'Use https://.');
  }
  const token = tokenFromEnvironment('IOP_RUNNER_TOKEN');
  if (!token) {
    throw new CliError('IOP_RUNNER_TOKEN is not set.', 'Make a token with `iop runners create NAME --provider P`.');
  }
  return { url, token };
}

function served(options: Options): Pick<RunnerOptions, 'config' | 'ollamaUrl'> {
  const path = options.config ?? (existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined);
  const config = path === undefined ? RunnerConfig.parse({}) : readToml(path, RunnerConfig);
  if (options.ollama !== undefined) return { config, ollamaUrl: checked('--ollama', OllamaUrl, options.ollama) };
  if (Object.keys({ ...config.backends, ...config.tunnels }).length > 0) return { config };
  throw new CliError(
    path ? `${path} has no backends and no tunnels.` : `There is no ${DEFAULT_FILE} here, so nothing to serve.`,
    'Name a file with --config, or serve the models of Ollama with --ollama http://127.0.0.1:11434.',
  );
}

async function run(options: Options): Promise<void> {
  const log = (line: string): void => note(`${new Date().toISOString()} ${printable(line)}`);
  const runner = startRunner({ ...served(options), ...gateway(), log });
  let draining = false;
  const leave = (): void => {
    log(draining ? 'stopping: open requests are cancelled' : 'draining: a second signal stops at once');
    void (draining ? runner.stop() : runner.drain());
    draining = true;
  };
  process.on('SIGTERM', leave).on('SIGINT', leave);
  await runner.closed;
  log('stopped');
}

export function define(command: Command): void {
  command
    .option('--config <file>', `the backends and tunnels to serve (default: ${DEFAULT_FILE}, if it is here)`)
    .option('--ollama <url>', 'serve every model of this Ollama')
    .addHelpText('after', '\nReads IOP_URL and IOP_RUNNER_TOKEN. On SIGTERM it finishes open requests, then exits.')
    .action(run);
  examples(command, 'iop runner --ollama http://127.0.0.1:11434', 'iop runner --config /etc/iop/runner.toml');
}
