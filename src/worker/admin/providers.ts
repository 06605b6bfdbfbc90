import type { AdminApp } from './serve.ts';

export function serveProviders(_app: AdminApp): void {}
