import type { Env } from '../env.ts';
import { GatewayError } from '../errors.ts';
import type { AdminApp } from './serve.ts';

// The page holds the admin token and shows callers' text, so it may load and reach nothing but this origin.
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "font-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

const HEADERS = {
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cross-origin-opener-policy': 'same-origin',
  // File names stay the same from one version to the next, so browsers must ask whether theirs is current.
  'cache-control': 'no-cache',
};

async function asset(env: Env, request: Request, file: string): Promise<Response> {
  const found = await env.ASSETS.fetch(new URL(`/${file}`, request.url), { headers: request.headers });
  if (found.status === 404) throw new GatewayError('not_found', 'The console has no such file. It is at /console.');
  const response = new Response(found.body, found);
  for (const [name, value] of Object.entries(HEADERS)) response.headers.set(name, value);
  return response;
}

/** The files are open to all: they hold no data, and every call that they make needs a token. */
export function serveConsole(app: AdminApp): void {
  app.on('GET', ['/', '/console/'], (c) => c.redirect('/console'));
  app.get('/console', (c) => asset(c.env, c.req.raw, ''));
  app.get('/console/:file{[\\w-]+\\.\\w+}', (c) => asset(c.env, c.req.raw, c.req.param('file')));
}
