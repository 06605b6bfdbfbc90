import type { TargetedSubmitEvent } from 'preact';

/** A submit handler that gives `handle` the form's fields in place of sending them. */
export const submitted =
  (handle: (fields: FormData) => unknown) =>
  (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    handle(new FormData(event.currentTarget));
  };

export const textOf = (fields: FormData, name: string): string => String(fields.get(name) ?? '').trim();
