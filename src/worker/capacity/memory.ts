import { MIB } from '../bytes.ts';
import { type GatewayError, overloaded } from '../errors.ts';

const SMALL_BODY_BYTES = 64 * 1024;
/** A request renews its hold every 20 s. One that has not for this long was killed, and will never release it. */
const HOLD_LEASE_MS = 60_000;
/** A key or a provider must leave this much free for each byte that it holds. */
const SHARE_LEFT_FREE = 1 / 4;
/** A provider may go further for a key that holds little, or one key's backlog there would shut the others out. */
const SHARE_LEFT_FREE_FOR_LIGHT_KEYS = 1 / 16;
const LIGHT_KEY_BYTES = 2 * MIB;

/** Memory for bodies, of which no one key or provider can take all: the more it has, the more it must leave. */
class Allowance {
  readonly holds = new Set<BodyHold>();
  readonly #byOwner = new Map<string, number>();
  #freeBytes: number;

  constructor(bytes: number) {
    this.#freeBytes = bytes;
  }

  heldBy(owner: string): number {
    return this.#byOwner.get(owner) ?? 0;
  }

  /** `newBytes` is the part of `bytes` that no other owner has been counted for. */
  fits(owner: string, bytes: number, newBytes: number, shareLeftFree = SHARE_LEFT_FREE): boolean {
    const fits = (): boolean => this.#freeBytes - newBytes >= (this.heldBy(owner) + bytes) * shareLeftFree;
    if (fits()) return true;
    for (const hold of this.holds) if (Date.now() - hold.renewedMs > HOLD_LEASE_MS) hold.release();
    return fits();
  }

  count(owner: string, bytes: number, newBytes: number): void {
    const total = this.heldBy(owner) + bytes;
    if (total > 0) this.#byOwner.set(owner, total);
    else this.#byOwner.delete(owner);
    this.#freeBytes -= newBytes;
  }
}

// An isolate has 128 MB for all its requests. The two are apart, so that large uploads cannot shut out ordinary calls.
const forSmallBodies = new Allowance(32 * MIB);
const forLargeBodies = new Allowance(48 * MIB);

const allowanceFor = (bytes: number): Allowance => (bytes > SMALL_BODY_BYTES ? forLargeBodies : forSmallBodies);

export const holdsTooMuch = (whose: string): GatewayError =>
  overloaded(`The gateway is holding all the bodies that it can for ${whose}. Try again in a moment.`);

/** One request's share of the isolate's memory for bodies. It counts against a key, and later also a provider. */
export class BodyHold {
  renewedMs = Date.now();
  readonly #key: string;
  #provider: string | undefined;
  #bytes = 0;

  constructor(keyName: string) {
    this.#key = `key ${keyName}`;
  }

  /** Throws `overloaded` if the key has no room for them. */
  add(bytes: number): void {
    if (!this.#tryAdd(bytes)) throw holdsTooMuch('this key');
  }

  /** For a reply that is held as it comes, and is now this long: says whether there is room. Its first MiB is free. */
  growTo(bytes: number): boolean {
    const counted = Math.floor(bytes / MIB) * MIB;
    return counted <= this.#bytes || this.#tryAdd(counted - this.#bytes);
  }

  #tryAdd(bytes: number): boolean {
    const [before, provider] = [this.#bytes, this.#provider];
    this.release();
    const allowance = allowanceFor(before + bytes);
    const fits = allowance.fits(this.#key, before + bytes, before + bytes);
    this.#take(fits ? before + bytes : before, provider);
    return fits;
  }

  /** Moves the body to a provider's account, or gives the refusal if that has no room for it. */
  moveTo(providerName: string): GatewayError | undefined {
    const [bytes, provider] = [this.#bytes, `provider ${providerName}`];
    if (provider === this.#provider || bytes === 0) return undefined;
    const allowance = allowanceFor(bytes);
    const isLight = allowance.heldBy(this.#key) <= Math.max(bytes, LIGHT_KEY_BYTES);
    const share = isLight ? SHARE_LEFT_FREE_FOR_LIGHT_KEYS : SHARE_LEFT_FREE;
    if (!allowance.fits(provider, bytes, 0, share)) return holdsTooMuch(`the provider "${providerName}"`);
    this.release();
    this.#take(bytes, provider);
    return undefined;
  }

  release(): void {
    const allowance = allowanceFor(this.#bytes);
    if (!allowance.holds.delete(this)) return;
    allowance.count(this.#key, -this.#bytes, -this.#bytes);
    if (this.#provider) allowance.count(this.#provider, -this.#bytes, 0);
    [this.#bytes, this.#provider] = [0, undefined];
  }

  #take(bytes: number, provider: string | undefined): void {
    [this.#bytes, this.#provider, this.renewedMs] = [bytes, provider, Date.now()];
    const allowance = allowanceFor(bytes);
    allowance.holds.add(this);
    allowance.count(this.#key, bytes, bytes);
    if (provider) allowance.count(provider, bytes, 0);
  }
}
