import { join } from 'node:path';

const PACKAGES = join(import.meta.dirname, '../../../.cache/agents/node_modules');

export const CLAUDE = join(PACKAGES, `@anthropic-ai/claude-code-linux-${process.arch}/claude`);
export const CODEX = join(PACKAGES, '@openai/codex/bin/codex.js');

/** Codex's arguments for using the Responses API at `url`, with the key in MODEL_KEY. */
export const codexProvider = (url) => [
  ...['-c', 'model_provider="local"'],
  ...['-c', `model_providers.local={name="local",base_url="${url}",env_key="MODEL_KEY"}`],
];

export const events = (...list) => list.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
