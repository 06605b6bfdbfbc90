import type { AdminApp } from './serve.ts';

export function serveCatalog(_app: AdminApp): void {}
