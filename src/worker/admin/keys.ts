import type { AdminApp } from './serve.ts';

export function serveKeys(_app: AdminApp): void {}
