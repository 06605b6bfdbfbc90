import { getMimeType } from 'hono/utils/mime';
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

async function asset(request: Request, name: string): Promise<Response> {
  const { default: files } = await import('iop-console-files');
  const file = Object.hasOwn(files, name) ? files[name] : undefined;
  if (!file) throw new GatewayError('not_found', 'The console has no such file. It is at /console.');
  const headers = { ...HEADERS, etag: file.etag, 'content-type': getMimeType(name) ?? 'application/octet-stream' };
  // Cloudflare marks the tag of a reply that it has compressed as weak.
  if (request.headers.get('if-none-match')?.includes(file.etag)) return new Response(null, { status: 304, headers });
  return new Response(Uint8Array.fromBase64(file.base64), { headers });
}

/** The files are open to all: they hold no data, and every call that they make needs a token. */
export function serveConsole(app: AdminApp): void {
  app.on('GET', ['/', '/console/'], (c) => c.redirect('/console'));
  app.get('/console', (c) => asset(c.req.raw, 'index.html'));
  app.get('/console/:file{[\\w-]+\\.\\w+}', (c) => asset(c.req.raw, c.req.param('file')));
}
