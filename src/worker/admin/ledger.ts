import type { AdminApp } from './serve.ts';

export function serveLedger(_app: AdminApp): void {}
