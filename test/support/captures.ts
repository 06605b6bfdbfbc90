import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** A real engine's exchange, from test/fixtures/captures. */
export function capture(name) {
  const read = (extension) => readFileSync(join(import.meta.dirname, '../fixtures/captures', name + extension), 'utf8');
  const [path, request] = read('.req').split('\n');
  const [, head, body] = /^(.*?)\r?\n\r?\n(.*)$/s.exec(read('.http'));
  return {
    path,
    request: JSON.parse(request),
    status: Number(head.split(' ')[1]),
    type: /content-type: (.*)/i.exec(head)[1],
    body,
  };
}
