import { CommanderError } from 'commander';
import { hasCode } from './errors.ts';
import { printError } from './output.ts';
import { programFor } from './program.ts';

const USAGE_EXIT_CODE = 2;

function fail(error: unknown): void {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_EXIT_CODE;
    return;
  }
  printError(error);
  process.exitCode = 1;
}

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error) => {
  if (!hasCode(error, 'EPIPE')) fail(error);
  process.exit();
});
process.stderr.on('error', () => {});
process.on('uncaughtException', (error) => {
  fail(error);
  process.exit();
});

const args = process.argv.length > 2 ? process.argv.slice(2) : ['--help'];
await programFor(args)
  .then((program) => program.parseAsync(args, { from: 'user' }))
  .catch(fail);
