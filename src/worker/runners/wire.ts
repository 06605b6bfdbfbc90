// What the pool says to isolates and to the gate, and they to it.
import type { RunnerConnection } from '../../protocol/admin/runners.ts';
import type { Fault } from '../../protocol/runner-frames.ts';

/** A request for a stream to a runner. It holds nothing of the prompt. */
export interface StreamRequest {
  /** null asks for the provider's tunnel. */
  readonly backend: string | null;
  readonly bodyBytes: number;
  /** A runner that has just failed this request, and is to get it again only if there is no other. */
  readonly avoid?: string;
}

/** Who is opening a socket to the pool. */
export type PoolClient = { role: 'runner'; tokenId: string } | { role: 'caller'; request: StreamRequest };

/** What the pool itself tells a caller. Everything else on a caller's socket is the runner's. */
export type PoolFrame =
  /** `alone` says that no other runner could have taken it. */
  | { type: 'assigned'; stream: number; runner: string; alone: boolean; backend: string | null; side_effects: boolean }
  | { type: 'dropped' };

export type Presence = Omit<RunnerConnection, 'provider'> & { tokenId: string };

/** One backend, over all the runners that have it. */
export interface BackendCapacity {
  readonly name: string;
  readonly alias: string | undefined;
  readonly slots: number;
  /** Set when it can serve on none of them. */
  readonly fault: Fault | undefined;
}

/** What a provider's runners can do together. A higher version is newer. */
export interface PoolCapacity {
  readonly version: number;
  /** Those that take work. */
  readonly runners: number;
  /** Set when none of them answers, or no engine behind their tunnels does. */
  readonly fault: Fault | undefined;
  readonly backends: readonly BackendCapacity[];
  /** Set when anything is down on any one of them. */
  readonly anyFault: Fault | undefined;
  /** Why a runner lacks backends that it would have. */
  readonly missing: string | undefined;
}

export interface RunnerToken {
  /** Never used again, unlike the name. */
  id: string;
  name: string;
  providers: string[];
  created_at: string;
}
