import type { AdminApp } from './serve.ts';

export function serveConsole(_app: AdminApp): void {}
