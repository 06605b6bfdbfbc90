import type { RunRequest } from '../../../protocol/run.ts';

/** A request, decoded: the task for a runner, and what the reply needs to know about how it was asked. */
export interface DecodedRequest<Task = RunRequest['task']> {
  readonly task: Task;
  /** The caller's names for the task's fields, where they differ, so that an error names what the caller wrote. */
  readonly params: Readonly<Record<string, string>>;
  /** Top-level fields that IOP does not know. */
  readonly ignored: readonly string[];
  readonly oneToolCall?: boolean;
}

export type Body = Record<string, unknown>;
