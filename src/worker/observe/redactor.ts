import type { Catalog } from '../../protocol/catalog.ts';
import type { Envelope } from '../apis/envelope/envelope.ts';
import type { JsonDocument } from '../json/document.ts';
import { cut, isName, ownErrorText, providerErrorText, withoutQuotedWords } from './error-text.ts';
import { isCommonName } from './error-vocabulary.ts';
import { PrivateText } from './private-text.ts';
import { lastWords } from './prompt.ts';
import { maskCredentials, PREVIEW_SOURCE_LENGTH, preview } from './redact.ts';
import { shapeOfRequest } from './request-shape.ts';
import { inAll, Shape, shapeOf, shapeOfArguments } from './shape.ts';

const MAX_LABEL_LENGTH = 64;
/** A body up to this size is kept through a streamed reply, to tell what an error in that stream quotes. */
const MAX_KEPT_BODY_BYTES = 4096;
/** These need no check, which spares nearly every reply one. */
const USUAL_CODES = new Set(['stop', 'length', 'tool_calls', 'end_turn', 'tool_use', 'max_tokens', 'abort']);

/** The preview of a text that arrives in pieces. */
export interface PreviewDraft {
  add(delta: string): void;
  /** Call after the last piece. It is empty if there is nothing to show. */
  finish(): string;
}

/** Decides what one request's record may keep of the texts that pass through it. */
export class Redactor {
  /** Credentials that this request is known to involve, masked wherever they turn up. */
  readonly secrets: string[] = [];
  /** What the provider that is being called names the model. Its errors may repeat that. */
  servedModel = '';
  readonly #mode: Catalog['preview'];
  #request: JsonDocument | null = null;
  /** Handed from an error's code to its message, since it is costly to build. */
  #compared: { output: string | null; source: PrivateText } | undefined;

  constructor(mode: Catalog['preview']) {
    this.#mode = mode;
  }

  /** The preview of a request. The body is kept, since an error may quote it. */
  request({ json }: Envelope): string | null {
    this.#request = json;
    if (!json || !this.#mode) return null;
    return this.#mode === 'text' ? this.text(lastWords(json), 0) : shapeOfRequest(json);
  }

  /** Lets go of a large body, so that a long reply does not keep it in memory. */
  releaseBody(): void {
    this.#compared = undefined;
    if (this.#request && this.#request.bytes.length > MAX_KEPT_BODY_BYTES) this.#request = null;
  }

  /** The preview of a reply, of a tool call's arguments or of what could not be parsed. `head` starts a text of `length`. */
  text(head: string | undefined, length: number): string | null {
    if (!this.#mode || !head) return null;
    if (this.#mode === 'text') return preview(head, this.secrets);
    return length > head.length ? shapeOf(head, inAll(length)) : shapeOfArguments(head);
  }

  /** For a streamed reply, whose shape then shows a tag however late it comes. */
  draft(): PreviewDraft {
    if (this.#mode === true) return new Shape();
    let head = '';
    return {
      add(delta) {
        if (head.length < PREVIEW_SOURCE_LENGTH) head += delta;
      },
      finish: () => this.text(head, head.length) ?? '',
    };
  }

  /** `output` is all that the model has written so far, or null if that is too long to have been kept. */
  providerError(message: string, output: string | null): string {
    const kept = this.#mode
      ? providerErrorText(message, this.#source(output), this.secrets)
      : 'Not kept: previews are off.';
    this.#compared = undefined;
    return kept;
  }

  #source(output: string | null): PrivateText {
    if (this.#compared?.output !== output) {
      this.#compared = { output, source: new PrivateText(this.#request, output, this.servedModel) };
    }
    return this.#compared.source;
  }

  ownError(message: string): string {
    return ownErrorText(message, this.secrets);
  }

  /** A provider's error code or finish reason, in which it could write anything. `output` is as for `providerError`. */
  code(text: string, output: string | null): string {
    if (USUAL_CODES.has(text)) return text;
    const label = this.label(text);
    if (isCommonName(label) || /^[1-5]\d\d$/.test(label)) return label;
    return cut(withoutQuotedWords(label, this.#source(output)), MAX_LABEL_LENGTH);
  }

  /** The name of a tool or of an unknown model. A model that garbles a call may put its arguments in the name. */
  name(text: string): string {
    const start = text.slice(0, PREVIEW_SOURCE_LENGTH);
    return this.#mode === 'text' || isName(start) ? this.label(start) : shapeOf(start, '', MAX_LABEL_LENGTH);
  }

  /** A name from outside, with only credentials masked so that different names stay different. */
  label(text: string, maxLength = MAX_LABEL_LENGTH): string {
    return maskCredentials(text.slice(0, PREVIEW_SOURCE_LENGTH), this.secrets).slice(0, maxLength).toWellFormed();
  }
}
