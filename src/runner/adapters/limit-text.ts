import type { RunEvent, RunEventOf, Sampling } from '../../protocol/run.ts';

/** A program has no tokenizer to ask, so `max_tokens` is applied at this usual rate. */
const CHARS_PER_TOKEN = 4;

/** The earliest of `stops` in `text`. */
function firstStop(text: string, stops: readonly string[]): { at: number; stop: string } | undefined {
  const found = stops.map((stop) => ({ at: text.indexOf(stop), stop })).filter(({ at }) => at >= 0);
  return found.sort((a, b) => a.at - b.at)[0];
}

/** Where the tail begins that more text could still turn into one of `stops`. */
function undecidedFrom(text: string, stops: readonly string[]): number {
  const longest = Math.max(0, ...stops.map(({ length }) => length));
  let at = Math.max(0, text.length - longest + 1);
  while (at < text.length && !stops.some((stop) => stop.startsWith(text.slice(at)))) at++;
  return Math.min(at, text.length);
}

/** Applies `stop` and `max_tokens` for a backend that cannot, ending its run as soon as either is reached. */
export async function* limitText(events: AsyncIterable<RunEvent>, sampling: Sampling = {}): AsyncGenerator<RunEvent> {
  const { stop: stops = [], max_tokens = Number.POSITIVE_INFINITY } = sampling;
  let room = max_tokens * CHARS_PER_TOKEN;
  let held = '';
  let finish: RunEventOf<'finish'> | undefined;
  for await (const event of events) {
    if (event.type === 'text') held += event.delta;
    else if (event.type === 'finish') finish = event;
    else yield event;

    const match = firstStop(held, stops);
    const undecided = finish ? held.length : undecidedFrom(held, stops);
    let end = Math.min(match?.at ?? undecided, undecided);
    if (match?.at === end) finish = { type: 'finish', reason: 'stop', stop_sequence: match.stop };
    if (end > room) {
      end = held.slice(0, room).isWellFormed() ? room : room - 1;
      finish = { type: 'finish', reason: 'length' };
    }
    if (end > 0) yield { type: 'text', delta: held.slice(0, end) };
    room -= end;
    held = held.slice(end);
    if (finish) break;
  }
  // Only now, with the loop left, has the backend been stopped.
  if (finish) yield finish;
}
