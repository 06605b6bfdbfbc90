import type { Routes } from '../catalog/routes.ts';

/** Grants nothing by itself: without allowOrigin's header, the browser sends no request. */
export function preflight(headers: Headers): Response {
  return new Response(null, {
    status: 204,
    headers: {
      'access-control-allow-methods': 'GET, POST, DELETE',
      'access-control-allow-headers': headers.get('access-control-request-headers') ?? 'authorization, content-type',
      'access-control-max-age': '3600',
    },
  });
}

export function allowOrigin(response: Response, headers: Headers, { catalog }: Routes): Response {
  if (catalog.cors_origins.length === 0) return response;
  response.headers.append('vary', 'origin');
  const origin = headers.get('origin');
  if (origin && (catalog.cors_origins.includes(origin) || catalog.cors_origins.includes('*'))) {
    response.headers.set('access-control-allow-origin', origin);
    response.headers.set('access-control-expose-headers', '*');
  }
  return response;
}
