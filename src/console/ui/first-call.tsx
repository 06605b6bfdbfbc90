import type { VNode } from 'preact';
import { Copyable } from './controls.tsx';

export function FirstCall(): VNode {
  const command = `curl ${location.origin}/v1/chat/completions \\
  -H "Authorization: Bearer $IOP_API_KEY" \\
  -H "Content-Type: application/json" \\
  -d '{"model": "MODEL", "messages": [{"role": "user", "content": "Hello"}]}'`;
  return <Copyable label="A first call" text={command} />;
}
