// The little that the Worker uses of workerd's Node modules. Importing them would add a sixth to every isolate's
// start-up, so each loads on first use; and Node's own types would admit all of Node.

export interface Hmac {
  update(text: string): Hmac;
  digest(encoding: 'hex'): string;
}

interface Searchable {
  indexOf(text: string, from?: number): number;
  lastIndexOf(text: string): number;
}

interface Builtins {
  'node:crypto': { createHmac(algorithm: 'sha256', key: string): Hmac };
  'node:buffer': { Buffer: { from(buffer: ArrayBufferLike, byteOffset: number, length: number): Searchable } };
}

declare const process: { getBuiltinModule<Name extends keyof Builtins>(name: Name): Builtins[Name] };

export function hmacSha256(key: string): Hmac {
  return process.getBuiltinModule('node:crypto').createHmac('sha256', key);
}

/** The same memory, with native substring search. */
export function searchable({ buffer, byteOffset, length }: Uint8Array): Searchable {
  return process.getBuiltinModule('node:buffer').Buffer.from(buffer, byteOffset, length);
}
