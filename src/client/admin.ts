import type * as z from 'zod';
import { ADMIN_PREFIX, type AdminCall, type AdminRoutes, adminRoutes } from '../protocol/admin/index.ts';
import type { AdminRoute, PathParams } from '../protocol/admin/route.ts';

export type AdminInput<Call extends AdminCall, Route = AdminRoutes[Call]> = {
  params?: Record<PathParams<AdminRoutes[Call]['path']>, string>;
  query?: Route extends { query: infer Query } ? z.input<Query> : never;
  body?: Route extends { body: infer Body } ? z.input<Body> : never;
  signal?: AbortSignal;
};

export type AdminOutput<Call extends AdminCall> = AdminRoutes[Call] extends { response: infer Schema }
  ? z.output<Schema>
  : Response;

/** The gateway answered, and said no. */
export class AdminError extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export interface AdminClient {
  readonly url: string;
  /** Resolves to the parsed reply, or to the Response itself for a call that streams. */
  call<Call extends AdminCall>(name: Call, input?: AdminInput<Call>): Promise<AdminOutput<Call>>;
}

async function refusal(response: Response): Promise<AdminError> {
  const body = (await response.json().catch(() => null)) as { error?: { code?: string; message?: string } } | null;
  const message = body?.error?.message ?? `${response.url} answered ${response.status}, and not as IOP does.`;
  return new AdminError(response.status, body?.error?.code ?? 'unexpected_reply', message);
}

/** The admin API's one client, for the CLI, the console and the tests. `url` is the gateway's origin. */
export function adminClient(url: string, token: string): AdminClient {
  return {
    url,
    async call<Call extends AdminCall>(name: Call, input: AdminInput<Call> = {}): Promise<AdminOutput<Call>> {
      const route: AdminRoute = adminRoutes[name];
      const params: Record<string, string> = input.params ?? {};
      const path = route.path.replace(/:(\w+)/g, (_, param: string) => encodeURIComponent(params[param] ?? ''));
      const target = new URL(url + ADMIN_PREFIX + path);
      for (const [key, value] of Object.entries(input.query ?? {})) {
        if (value !== undefined) target.searchParams.set(key, String(value));
      }
      const response = await fetch(target, {
        method: route.method,
        headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
        body: route.body ? JSON.stringify(input.body ?? {}) : undefined,
        redirect: 'manual',
        signal: input.signal,
      });
      if (!response.ok) throw await refusal(response);
      return (route.response ? await response.json() : response) as AdminOutput<Call>;
    },
  };
}
