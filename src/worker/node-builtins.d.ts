// The little that the Worker uses of workerd's Node modules. Node's own types would admit all of Node.

declare module 'node:buffer' {
  export const Buffer: {
    from(
      buffer: ArrayBufferLike,
      byteOffset: number,
      length: number,
    ): { indexOf(text: string, from?: number): number; lastIndexOf(text: string): number };
  };
}

declare module 'node:crypto' {
  export interface Hmac {
    update(text: string): Hmac;
    digest(encoding: 'hex'): string;
  }
  export function createHmac(algorithm: 'sha256', key: string): Hmac;
}
