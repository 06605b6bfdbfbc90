import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import type { Command } from 'commander';
import { RunnerConfig } from '../../runner/index.ts';
import { CATALOG_FILE, RUNNER_FILE, readCatalog, summarize, withCatalogArgument } from '../catalog/file.ts';
import { catalogWarnings } from '../catalog/warnings.ts';
import { readToml } from '../files.ts';
import { countEntries } from '../format.ts';
import { examples } from '../help.ts';
import { print, show } from '../output.ts';

interface Options {
  config?: string;
  runner?: string;
  json?: boolean;
}

/** The files that were named, else those of this folder. */
function filesToCheck(file: string | undefined, options: Options): { catalogFile?: string; runnerFile?: string } {
  if (file && basename(file) === RUNNER_FILE) return { catalogFile: options.config, runnerFile: file };
  const catalogFile = file ?? options.config;
  if (catalogFile || options.runner) return { catalogFile, runnerFile: options.runner };
  if (!existsSync(RUNNER_FILE)) return { catalogFile: CATALOG_FILE };
  return { catalogFile: existsSync(CATALOG_FILE) ? CATALOG_FILE : undefined, runnerFile: RUNNER_FILE };
}

function check(file: string | undefined, options: Options): void {
  const { catalogFile, runnerFile } = filesToCheck(file, options);
  const catalog = catalogFile ? readCatalog(catalogFile) : undefined;
  const runner = runnerFile ? readToml(runnerFile, RunnerConfig) : undefined;
  show(options, { ok: true, catalog, runner, warnings: catalog ? catalogWarnings(catalog) : [] }, () => {
    if (catalog) print(`${catalogFile} is valid: ${summarize(catalog)}.`);
    if (runner) print(`${runnerFile} is valid: ${countEntries({ backend: runner.backends, tunnel: runner.tunnels })}.`);
  });
}

export function define(command: Command): void {
  withCatalogArgument(command)
    .option('--runner <file>', `a runner's configuration (default: ${RUNNER_FILE}, if no file is named)`)
    .option('--json', 'print the files as they were read, defaults filled in')
    .action(check);
  examples(command, 'iop check', 'iop check staging.toml', 'iop check --runner gpu-box.toml');
}
