import type { Catalog } from '../../protocol/catalog.ts';
import type { Envelope } from '../apis/envelope/envelope.ts';
import { lastWords } from './prompt.ts';
import { maskCredentials, PREVIEW_SOURCE_LENGTH, preview } from './redact.ts';

export const MAX_LABEL_LENGTH = 64;

/** Decides what one request's record may keep of the texts that pass through it. */
export class Redactor {
  /** Credentials that this request is known to involve, masked wherever they turn up. */
  readonly secrets: string[] = [];
  readonly #mode: Catalog['preview'];

  constructor(mode: Catalog['preview']) {
    this.#mode = mode;
  }

  /** The preview of a request. */
  request({ json }: Envelope): string | null {
    return json && this.#mode ? this.text(lastWords(json), 0) : null;
  }

  /** Lets go of a large body, so that a long reply does not keep it in memory. */
  releaseBody(): void {}

  /** The preview of a reply, of a tool call's arguments or of what could not be parsed. `head` starts a text of `length`. */
  text(head: string | undefined, _length: number): string | null {
    return this.#mode && head ? preview(head, this.secrets) : null;
  }

  /** `output` is all that the model has written so far, or null if that is too long to have been kept. */
  providerError(message: string, _output: string | null): string {
    return this.text(message, message.length) ?? 'Not kept: previews are off.';
  }

  ownError(message: string): string {
    return preview(message, this.secrets);
  }

  /** A name from outside, with only credentials masked so that different names stay different. */
  label(text: string, maxLength = MAX_LABEL_LENGTH): string {
    return maskCredentials(text.slice(0, PREVIEW_SOURCE_LENGTH), this.secrets).slice(0, maxLength).toWellFormed();
  }
}
