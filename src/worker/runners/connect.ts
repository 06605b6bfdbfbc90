import type { AdminApp } from '../admin/serve.ts';

export function serveRunnerSockets(_app: AdminApp): void {}
