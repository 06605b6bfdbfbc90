// Providers' replies are read tolerantly: a field of the wrong type is a field that is not there.

export type Fields = Record<string, unknown>;

const NOTHING: Fields = Object.freeze({});

export function fields(value: unknown): Fields {
  return typeof value === 'object' && value !== null ? (value as Fields) : NOTHING;
}

export function list(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : [];
}

export function text(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

export function whole(value: unknown): number | undefined {
  return Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) : undefined;
}

/** Reads one reply, as one document or as the events of a stream. */
export type Dialect = (event: Fields) => void;
