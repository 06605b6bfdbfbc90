import type { RunErrorCode, RunEventOf } from '../../protocol/run.ts';

const MAX_DETAIL_CHARS = 1000;

/** Ends a run. Its message reaches the caller, so it names no path or address on this machine. */
export class RunFailure extends Error {
  readonly event: RunEventOf<'error'>;

  constructor(
    code: RunErrorCode,
    message: string,
    details: { param?: string; unparsable?: string; disconnected?: true } = {},
  ) {
    super(message);
    this.event = {
      type: 'error',
      code,
      message: message.slice(0, MAX_DETAIL_CHARS),
      param: details.param,
      disconnected: details.disconnected,
      unparsable: details.unparsable?.slice(0, MAX_DETAIL_CHARS),
    };
  }
}

export function unsupported(param: string, reason: string): RunFailure {
  return new RunFailure('unsupported_parameter', reason, { param });
}

export function failureEvent(error: unknown, signal: AbortSignal): RunEventOf<'error'> {
  if (signal.aborted) return { type: 'error', code: 'run_failed', message: 'The run was cancelled.' };
  if (error instanceof RunFailure) return error.event;
  // A system error's text holds paths and addresses; its code says enough.
  const { code, name } = error as NodeJS.ErrnoException;
  const disconnected = code === 'ECONNRESET' || undefined;
  return { type: 'error', code: 'run_failed', message: `The backend failed (${code ?? name}).`, disconnected };
}
