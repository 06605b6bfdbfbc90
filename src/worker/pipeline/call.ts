import type { Endpoint } from '../apis/endpoints.ts';
import type { BodyHold } from '../capacity/memory.ts';

/** A call that reads, deletes or cancels a stored response. */
export interface StoredCall {
  readonly id: string;
  readonly path: string;
}

/** What a caller asks for, however it arrived. */
export interface Call {
  /** The id of its record. */
  readonly id: string;
  readonly endpoint: Endpoint;
  readonly method: string;
  /** With its question mark, or empty. */
  readonly query: string;
  readonly headers: Headers;
  /** Set for a call on a stored response, which has no body to route by. */
  readonly stored: StoredCall | undefined;
  /** The Worker's invocation ends with this call, and takes with it whatever the call left open. */
  readonly ownsInvocation: boolean;
  /** Aborts when the caller leaves. */
  signal(): AbortSignal;
  /** Adds the body's size to `hold` before taking the memory. Throws a GatewayError. */
  readBody(maxBytes: number, hold: BodyHold): Promise<Uint8Array>;
}
