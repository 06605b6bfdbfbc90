import type { Price } from '../../protocol/catalog.ts';

/** A caller's key, as this isolate last heard of it. */
export interface Caller {
  /** Stays the same through rotation, and is never used again after revocation. */
  readonly id: number;
  /** Which of the key's secrets was presented. */
  readonly secretId: number;
  /** When the key expires or this secret's grace period ends. */
  readonly validUntilMs: number | null;
  readonly name: string;
  readonly team: string | null;
  /** Catalog names; null allows all. */
  readonly models: readonly string[] | null;
  readonly principalHeader: string | null;
  /** Has a rate limit, a concurrency limit or a budget. */
  readonly limited: boolean;
  /** Has a token limit or a budget. */
  readonly reserves: boolean;
}

/** What a request asks to be allowed. */
export interface Admission {
  readonly model: string;
  readonly price: Price | undefined;
  /** Costs CPU, so it is called only for a key that has a token limit or a budget. */
  estimateInputTokens(): number;
  readonly outputCap: number;
}

/** Where a stored response, or an item in it, lives. */
export interface StoredTarget {
  readonly model: string;
  readonly provider: string;
  readonly servedModel: string;
}

/** A raw exchange, kept only while an operator captures it. */
export interface Capture {
  readonly request: string;
  readonly response: string;
  readonly truncated: boolean;
}
