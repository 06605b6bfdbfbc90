import childProcess, { type ChildProcess, type SpawnOptions } from 'node:child_process';

/**
 * What workerd needs in order to load, find hosts, trust certificates and keep temporary files. It obeys other
 * variables too, and its releases add more: OTEL_EXPORTER_OTLP_ENDPOINT sends out traces with URLs and SQL,
 * WORKERD_OTEL stops it from starting, and WORKERD_CLUSTER_BUCKET names a bucket for a cluster's state.
 */
const INHERITED =
  /^(PATH|HOME|TZ|FORCE_COLOR|SYSTEMROOT|TE?MP|(SQLITE_)?TMPDIR|SSL_CERT_(FILE|DIR)|(DY|NIX_)?LD_LIBRARY_PATH|NIX_LD|RES_OPTIONS|LOCALDOMAIN|HOSTALIASES)$/i;

/** Windows has no shell for the guard, and ends an attached child with its parent. */
const CAN_DETACH = process.platform !== 'win32';

const { spawn } = childProcess;
let hasOwnGroup = false;

/** Drops what came from this process's own environment, and keeps what Miniflare was told to set. */
function withoutInherited(env: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  return Object.fromEntries(
    Object.entries(env).filter(([name, value]) => INHERITED.test(name) || value !== process.env[name]),
  );
}

/**
 * Ends workerd even when this process is killed outright. Left behind, it would keep the port, and share its databases
 * with the next `iop dev`. A shell waits for this process's end of a pipe to close.
 */
function guard(workerd: ChildProcess): void {
  const shell = spawn('sh', ['-c', 'read -r _; kill -9 "$0"', String(workerd.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  shell.on('error', () => {});
  workerd.once('exit', () => shell.kill());
}

function spawnAnything(command: string, args: string[], options: SpawnOptions): ChildProcess {
  const isWorkerd = Array.isArray(args) && args[0] === 'serve' && args.includes('--control-fd=3');
  if (!isWorkerd) return spawn(command, args, options);
  const detached = hasOwnGroup && CAN_DETACH;
  const workerd = spawn(command, args, { ...options, env: withoutInherited(options.env), detached });
  if (detached && workerd.pid) guard(workerd);
  return workerd;
}

/**
 * Has a say in how workerd is started from now on. Miniflare has no option for that, so `spawn` itself is wrapped.
 * With `ownGroup`, a terminal's Ctrl-C or hang-up does not reach workerd, which would die with its records open.
 */
export function confineWorkerd({ ownGroup }: { ownGroup: boolean }): void {
  hasOwnGroup = ownGroup;
  childProcess.spawn = spawnAnything as typeof spawn;
}
