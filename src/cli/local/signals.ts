const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** One Ctrl-C arrives twice when a wrapper, such as npm, passes on the signal that the whole group was sent. */
const ECHO_MS = 1000;

/** Resolves on the first signal to stop. A later one exits at once, unless it only says that the terminal has gone. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    let requestedMs: number | undefined;
    for (const signal of STOP_SIGNALS) {
      process.on(signal, () => {
        requestedMs ??= performance.now();
        if (signal !== 'SIGHUP' && performance.now() - requestedMs > ECHO_MS) process.exit(1);
        resolve();
      });
    }
  });
}

/** Miniflare's constructor adds handlers that exit on the spot, before a runner could end its child processes. */
export function withoutNewSignalHandlers<Result>(start: () => Result): Result {
  const before = new Set(STOP_SIGNALS.flatMap((signal) => process.listeners(signal)));
  const result = start();
  for (const signal of STOP_SIGNALS) {
    for (const handler of process.listeners(signal)) if (!before.has(handler)) process.off(signal, handler);
  }
  return result;
}
