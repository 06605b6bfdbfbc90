import type * as z from 'zod';

/** One admin call. The server, the typed client and the OpenAPI document are all driven by these. */
export interface AdminRoute {
  /** GET is open to the read-only token; everything else needs the admin token. */
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Under /admin/v1, with `:name` parameters. */
  path: string;
  summary: string;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** Absent when the reply is not one JSON document; `produces` then lists its media types. */
  response?: z.ZodType;
  produces?: readonly string[];
  /** A GET that the read-only token may not make. */
  sensitive?: boolean;
}

export type PathParams<Path extends string> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | PathParams<Tail>
    : Rest
  : never;
