// Nearly all of a prompt is inside strings, so this is where a large request's time goes. Searching for the closing
// quote stops at every escape, and code is full of those. This state machine checks two bytes a step and has no
// branch that depends on them, so all text costs the same.
//
// What some input does to every state is packed into one integer, five bits to a state, and a state is named by the
// place of its bits. A step is then one shift, since a shift ignores all but the low five bits of its count.

const STATE_BITS = 5;
const TEXT = 0;
const ESCAPE = STATE_BITS;
const FIRST_HEX = 2 * STATE_BITS;
const LAST_HEX = 5 * STATE_BITS;
/** Has only the sign bit, which a shift spreads into 31 again. */
const STOPPED = 31;

function nextState(state: number, byte: number): number {
  const character = String.fromCharCode(byte);
  if (state === TEXT) return character === '"' || byte < 0x20 ? STOPPED : character === '\\' ? ESCAPE : TEXT;
  if (state === ESCAPE) return '"\\/bfnrt'.includes(character) ? TEXT : character === 'u' ? FIRST_HEX : STOPPED;
  if (!'0123456789abcdefABCDEF'.includes(character)) return STOPPED;
  return state === LAST_HEX ? TEXT : state + STATE_BITS;
}

function transitions(from: (state: number) => number): number {
  let packed = 1 << STOPPED;
  for (let state = TEXT; state <= LAST_HEX; state += STATE_BITS) packed |= from(state) << state;
  return packed;
}

const step = (packed: number, state: number): number => (packed >> state) & 31;

const BY_BYTE = Int32Array.from({ length: 256 }, (_, byte) => transitions((state) => nextState(state, byte)));

/** By two bytes, read as a little-endian number. Only a few kinds of byte differ, so each kind's row is made once. */
const BY_PAIR = new Int32Array(256 * 256);
const rows = new Map<number, Int32Array>();
for (const [byte, second] of BY_BYTE.entries()) {
  const row = rows.get(second) ?? BY_BYTE.map((first) => transitions((state) => step(second, step(first, state))));
  rows.set(second, row);
  BY_PAIR.set(row, byte << 8);
}

/**
 * The index after the closing quote of the string that opens at `from`. If the string is not valid, the index of the
 * byte at fault, negated.
 */
export function stringEnd(bytes: Uint8Array, view: DataView, from: number): number {
  // The bundle makes variables of this module's constants, so the loop keeps its own and spells out `step`.
  const byPair = BY_PAIR;
  const stopped = STOPPED;
  const lastBlock = bytes.length - 8;
  let state = TEXT;
  let at = from + 1;
  for (; at <= lastBlock; at += 8) {
    const low = view.getInt32(at, true);
    const high = view.getInt32(at + 4, true);
    let next = (byPair[low & 0xffff] as number) >> state;
    next = (byPair[low >>> 16] as number) >> next;
    next = (byPair[high & 0xffff] as number) >> next;
    next = (byPair[high >>> 16] as number) >> next;
    if ((next & 31) === stopped) break;
    state = next;
  }
  for (state &= 31; at < bytes.length; at++) {
    const next = step(BY_BYTE[bytes[at] as number] as number, state);
    if (next === STOPPED) return state === TEXT && bytes[at] === 0x22 ? at + 1 : -at;
    state = next;
  }
  return -at;
}
