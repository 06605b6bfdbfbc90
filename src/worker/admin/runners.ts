import type { AdminApp } from './serve.ts';

export function serveRunners(_app: AdminApp): void {}
