import { note, printable } from './output.ts';

const PATIENCE_MS = 400;

/** Runs `work`. If it takes a while, a terminal shows `label` and the time so far, and a log gets `label` once. */
export async function withProgress<Result>(
  label: string,
  work: (relabel: (label: string) => void) => Promise<Result>,
): Promise<Result> {
  const { stderr } = process;
  const startedAt = Date.now();
  let current = label;
  let shown: string | undefined;
  const timer = setInterval(() => {
    if (stderr.isTTY) {
      const line = `${printable(current)} (${Math.round((Date.now() - startedAt) / 1000)} s)`;
      stderr.write(`\r${line.slice(0, (stderr.columns || 80) - 1)}`);
      stderr.clearLine(1);
    } else if (shown === undefined) {
      note(current);
    }
    shown = current;
  }, PATIENCE_MS);
  try {
    return await work((next) => {
      current = next;
    });
  } finally {
    clearInterval(timer);
    if (stderr.isTTY && shown) {
      stderr.cursorTo(0);
      stderr.clearLine(1);
    }
  }
}
