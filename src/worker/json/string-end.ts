// Nearly all of a prompt is inside strings, so this is where a large request's time goes. Searching for the closing
// quote stops at every escape, and code is full of those. This state machine checks two bytes a step and has no
// branch that depends on them, so all text costs the same.

const STOPPED = 0;
const TEXT = 1;
const ESCAPE = 2;
const FIRST_HEX = 3;
const LAST_HEX = 6;

function nextState(state: number, byte: number): number {
  const character = String.fromCharCode(byte);
  if (state === TEXT) return character === '"' || byte < 0x20 ? STOPPED : character === '\\' ? ESCAPE : TEXT;
  if (state === ESCAPE) return '"\\/bfnrt'.includes(character) ? TEXT : character === 'u' ? FIRST_HEX : STOPPED;
  if (!'0123456789abcdefABCDEF'.includes(character)) return STOPPED;
  return state === LAST_HEX ? TEXT : state + 1;
}

/** What some input does to each state, four bits to a state. STOPPED leads to itself by being left as zeros. */
function transitions(from: (state: number) => number): number {
  let packed = 0;
  for (let state = TEXT; state <= LAST_HEX; state++) packed |= from(state) << (state << 2);
  return packed;
}

/** Takes and gives a state as the place of its four bits; a shift ignores whatever is above those five bits. */
const step = (packed: number, place: number): number => (packed >> place) << 2;
const stateAt = (place: number): number => (place >> 2) & 7;

const BY_BYTE = Int32Array.from({ length: 256 }, (_, byte) => transitions((state) => nextState(state, byte)));

/** By two bytes, read as a little-endian number. Only a few kinds of byte differ, so each kind's row is made once. */
const BY_PAIR = new Int32Array(256 * 256);
const rows = new Map<number, Int32Array>();
for (const [byte, second] of BY_BYTE.entries()) {
  const row =
    rows.get(second) ?? BY_BYTE.map((first) => transitions((state) => stateAt(step(second, step(first, state << 2)))));
  rows.set(second, row);
  BY_PAIR.set(row, byte << 8);
}

/**
 * The index after the closing quote of the string that opens at `from`. If the string is not valid, the index of the
 * byte at fault, negated.
 */
export function stringEnd(bytes: Uint8Array, view: DataView, from: number): number {
  // The bundle makes variables of this module's constants, so the loop spells out `step` and `stateAt`: that more
  // than halves its time.
  const byPair = BY_PAIR;
  const lastBlock = bytes.length - 8;
  let place = TEXT << 2;
  let at = from + 1;
  for (; at <= lastBlock; at += 8) {
    const low = view.getInt32(at, true);
    const high = view.getInt32(at + 4, true);
    let next = ((byPair[low & 0xffff] as number) >> place) << 2;
    next = ((byPair[low >>> 16] as number) >> next) << 2;
    next = ((byPair[high & 0xffff] as number) >> next) << 2;
    next = ((byPair[high >>> 16] as number) >> next) << 2;
    if ((next & 0b11100) === 0) break;
    place = next;
  }
  for (; at < bytes.length; at++) {
    const next = step(BY_BYTE[bytes[at] as number] as number, place);
    if (stateAt(next) === STOPPED) return stateAt(place) === TEXT && bytes[at] === 0x22 ? at + 1 : -at;
    place = next;
  }
  return -at;
}
