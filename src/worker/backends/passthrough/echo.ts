// `echo = "alias"`: the one change that IOP will make to a reply.
import { concatBytes, decodeText, MIB, splice } from '../../bytes.ts';
import { JsonDocument } from '../../json/document.ts';

const MAX_HELD_BYTES = 8 * MIB;
const LINE_FEED = 0x0a;
const DATA_FIELD = 'data:';

/** Turns the provider's bytes into the caller's, holding back only what cannot be rewritten yet. */
export interface Rewriter {
  push(bytes: Uint8Array): Uint8Array[];
  end(): Uint8Array[];
}

function renamed(bytes: Uint8Array, name: string): Uint8Array[] {
  try {
    const json = new JsonDocument(bytes);
    const node = json.field('model');
    if (node === undefined || !json.isString(node)) return [bytes];
    return splice(bytes, [{ start: json.start(node), end: json.end(node), text: JSON.stringify(name) }]);
  } catch {
    // Whatever is not a JSON object goes on as it came.
    return [bytes];
  }
}

function renamedLine(line: Uint8Array, name: string): Uint8Array[] {
  const field = line.subarray(0, DATA_FIELD.length);
  if (line.length <= DATA_FIELD.length || decodeText(field) !== DATA_FIELD) return [line];
  return [field, ...renamed(line.subarray(DATA_FIELD.length), name)];
}

/** Rewrites each line of an event stream, or a JSON body as a whole. One too large to hold goes on unchanged. */
export function echoRewriter(name: string, byLine: boolean): Rewriter {
  let held: Uint8Array[] = [];
  let unitBytes = 0;

  function hold(bytes: Uint8Array): Uint8Array[] {
    if (bytes.length) held.push(bytes);
    unitBytes += bytes.length;
    return unitBytes > MAX_HELD_BYTES ? held.splice(0) : [];
  }

  function end(): Uint8Array[] {
    const unit = held.length ? (byLine ? renamedLine : renamed)(concatBytes(held), name) : [];
    held = [];
    unitBytes = 0;
    return unit;
  }

  return {
    end,
    push(bytes) {
      const ready: Uint8Array[] = [];
      let from = 0;
      for (let at = byLine ? bytes.indexOf(LINE_FEED) : -1; at >= 0; at = bytes.indexOf(LINE_FEED, from)) {
        ready.push(...hold(bytes.subarray(from, at + 1)), ...end());
        from = at + 1;
      }
      return ready.concat(hold(bytes.subarray(from)));
    },
  };
}
