import type { AdminApp } from './serve.ts';

export function serveMetrics(_app: AdminApp): void {}
