const HOP_BY_HOP = [
  'connection',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
  'content-length',
];

const NOT_FORWARDED = new Set([
  ...HOP_BY_HOP,
  'host',
  'expect',
  'authorization',
  'x-api-key',
  'api-key',
  'x-goog-api-key',
  'cookie',
  'openai-organization',
  'openai-project',
]);

const NOT_RELAYED = new Set([...HOP_BY_HOP, 'set-cookie']);

function copy(headers: Headers, isDropped: (name: string) => boolean): Record<string, string> {
  const kept: Record<string, string> = {};
  let connection = '';
  headers.forEach((value, name) => {
    if (name === 'connection') connection = value;
    else if (!isDropped(name) && !name.startsWith('cf-') && !name.startsWith('x-iop-')) kept[name] = value;
  });
  if (connection !== 'keep-alive') for (const name of connection.toLowerCase().split(',')) delete kept[name.trim()];
  return kept;
}

/** A key's `principalHeader` names a person, for the gateway's record alone. */
export function headersToProvider(headers: Headers, principalHeader: string | null): Record<string, string> {
  const kept = copy(headers, (name) => NOT_FORWARDED.has(name) || name === principalHeader);
  // A compressor on the way would hold events back.
  kept['accept-encoding'] = 'identity';
  return kept;
}

export function headersToCaller(headers: Headers): Record<string, string> {
  const kept = copy(headers, (name) => NOT_RELAYED.has(name) || name.startsWith('access-control-'));
  // The console shares this origin, so no browser may run a provider's body as a page.
  if (!/^(application\/json|text\/event-stream)(;[^,]*)?$/.test(kept['content-type'] ?? '')) {
    kept['content-security-policy'] = "sandbox; default-src 'none'";
    kept['x-content-type-options'] = 'nosniff';
  }
  return kept;
}
