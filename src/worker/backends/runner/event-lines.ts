import { RunEvent } from '../../../protocol/run.ts';
import { parseAs } from '../../../protocol/runner-frames.ts';
import { MIB } from '../../bytes.ts';

const MAX_EVENT_CHARS = 8 * MIB;

const failed = (message: string): RunEvent => ({ type: 'error', code: 'run_failed', message });

/** Reads a run's reply: an event on each line, cut anywhere. What cannot be read becomes an `error` event. */
export class EventLines {
  readonly #decoder = new TextDecoder();
  #partial = '';

  push(bytes: Uint8Array): RunEvent[] {
    const lines = this.#decoder.decode(bytes, { stream: true }).split('\n');
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() ?? '';
    const events = lines.map(
      (line) => parseAs(RunEvent, line) ?? failed('The runner sent an event that this gateway cannot read.'),
    );
    if (this.#partial.length > MAX_EVENT_CHARS) events.push(failed('The runner sent an event larger than 8 MiB.'));
    return events;
  }
}
