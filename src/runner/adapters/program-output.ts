import { PassThrough, type Readable } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

/** Windows reads a pipe on another thread, so there one turn of the event loop does not show that it is empty. */
const CLOSE_WAIT_MS = 50;
/** More than a pipe holds, so whatever comes after this much was not the program's. */
const MAX_BYTES_AFTER_EXIT = 16 * 1024 * 1024;
/** Likewise: each turn of the event loop reads all that is waiting, up to 2 MiB. */
const MAX_TURNS_AFTER_EXIT = 16;

/**
 * A program's stdout as text. It ends once the program has `ended` and all that it wrote has been read, even if a
 * daemon that could not be found still holds the pipe open.
 */
export function outputOf(stdout: Readable, ended: Promise<void>): AsyncIterable<string> {
  const text = new PassThrough({ encoding: 'utf8' });
  let running = true;
  let bytesAfterExit = 0;
  stdout.on('data', (bytes: Buffer) => {
    const hasRoom = text.write(bytes);
    if (running && !hasRoom) stdout.pause();
    if (!running) bytesAfterExit += bytes.length;
    if (bytesAfterExit > MAX_BYTES_AFTER_EXIT) stdout.destroy();
  });
  text.on('drain', () => stdout.resume());
  const closed = new Promise((resolve) => stdout.once('close', resolve)).then(() => text.end());

  // What is still in the pipe is taken without waiting for the reader, so that a slow one loses nothing.
  void ended.then(async () => {
    running = false;
    stdout.resume();
    await Promise.race([closed, sleep(CLOSE_WAIT_MS, undefined, { ref: false })]);
    for (let turn = 0, before = -1; turn < MAX_TURNS_AFTER_EXIT && bytesAfterExit > before; turn++) {
      before = bytesAfterExit;
      await nextTurn();
    }
    stdout.destroy();
  });
  // An early return leaves the pipe open: a broken one could end the program before its children are found.
  return text.iterator({ destroyOnReturn: false });
}
