const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Resolves on the first signal to stop. A second one exits at once. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    let requested = false;
    for (const signal of STOP_SIGNALS) {
      process.on(signal, () => {
        if (requested) process.exit(1);
        requested = true;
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
