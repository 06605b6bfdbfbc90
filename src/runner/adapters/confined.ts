import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { execa } from 'execa';
import * as z from 'zod';
import { RunFailure } from './failure.ts';
import { MARK_VARIABLE } from './process-tree.ts';
import { superviseProgram } from './program-life.ts';
import { outputOf } from './program-output.ts';
import { RunGuard } from './run-guard.ts';

/** What any program needs to start and find its own settings. None of these holds a secret. */
const BASE_ENV = ['PATH', 'HOME', 'USER', 'LOGNAME', 'LANG', 'LC_ALL', 'LC_CTYPE', 'TZ', 'SystemRoot', 'USERPROFILE'];

/** What a program needs to reach its model's API from behind a company's proxy. */
export const NETWORK_ENV = [
  ...['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]),
  'SSL_CERT_FILE',
  'NODE_EXTRA_CA_CERTS',
];

const EnvName = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, 'give the name of an environment variable')
  .refine((name) => !/^IOP_/i.test(name), "IOP_ variables hold the gateway's credentials; a backend never gets them");

export const CommandLine = z
  .array(z.string(), 'give the program and its arguments as a list, like ["tr", "a-z", "A-Z"]; there is no shell')
  .refine(([program]) => Boolean(program), 'name a program, like ["tr", "a-z", "A-Z"]');

/** The settings of every backend that is a program. */
export const programSettings = {
  concurrency: z.int().positive().default(1).describe('How many runs this backend takes at once.'),
  env: z.record(EnvName, z.string()).optional().describe('Variables to set for the program.'),
  pass_env: z.array(EnvName).optional().describe("Further variables to pass on from the runner's environment."),
  show_stderr: z.boolean().optional().describe("Copy the program's stderr, which may hold prompts, to the runner's."),
};
type Program = z.output<z.ZodObject<typeof programSettings>> & { command: string[] };

export interface Launch {
  readonly stdin: string;
  /** Added to the backend's command. `file` saves an input outside the working folder and gives its path. */
  args?(file: (name: string, content: string | Uint8Array) => Promise<string>): Promise<string[]>;
  readonly passEnv?: readonly string[];
  readonly env?: Record<string, string | undefined>;
}

function environment(program: Program, launch: Launch, guard: RunGuard): Record<string, string | undefined> {
  const passed = [...BASE_ENV, ...(launch.passEnv ?? []), ...(program.pass_env ?? [])];
  const inherited = Object.fromEntries(passed.map((name) => [name, process.env[name]]));
  return { ...inherited, TMPDIR: guard.folder, ...program.env, ...launch.env, [MARK_VARIABLE]: guard.mark };
}

async function* runIn(guard: RunGuard, program: Program, launch: Launch, signal: AbortSignal): AsyncGenerator<string> {
  const scratch = guard.folder;
  const cwd = join(scratch, 'work');
  await mkdir(cwd);
  const added = await launch.args?.(async (name, content) => {
    await writeFile(join(scratch, name), content);
    return join(scratch, name);
  });
  const [file = '', ...args] = program.command;
  signal.throwIfAborted();
  // A relative path means the runner's folder; the program's own is empty.
  const child = execa(basename(file) === file ? file : resolve(file), [...args, ...(added ?? [])], {
    cwd,
    env: environment(program, launch, guard),
    extendEnv: false,
    input: launch.stdin,
    stderr: program.show_stderr ? 'inherit' : 'ignore',
    buffer: false,
    reject: false,
    killDescendants: true,
  });
  const { ended, stop } = superviseProgram(child, guard);
  signal.addEventListener('abort', stop);
  try {
    if (child.pid) yield* outputOf(child.stdout, ended);
    const { exitCode, signal: killedBy, code } = await child;
    signal.throwIfAborted();
    if (exitCode === 0) return;
    const fate = exitCode
      ? `exited with status ${exitCode}`
      : killedBy
        ? `was ended by ${killedBy}`
        : `could not start (${code})`;
    throw new RunFailure('run_failed', `The backend's program ${fate}.`);
  } finally {
    signal.removeEventListener('abort', stop);
    await stop();
  }
}

/**
 * A program's stdout, run without a shell in an empty folder and with only allowlisted variables. It throws unless the
 * program exits with 0. However the run or the runner ends, the program, its children and the folder are gone.
 */
export async function* runConfined(program: Program, launch: Launch, signal: AbortSignal): AsyncGenerator<string> {
  const guard = new RunGuard(await mkdtemp(resolve(tmpdir(), 'iop-run-')));
  try {
    yield* runIn(guard, program, launch, signal);
  } finally {
    await rm(guard.folder, { recursive: true, force: true, maxRetries: 3 }).finally(() => guard.release());
  }
}
