import type { Count, LedgerRecord, ParseErrorTrace, ToolCallTrace, Usage } from '../../protocol/record.ts';
import type { Endpoint } from '../apis/endpoints.ts';
import { TokenTally } from './estimate.ts';
import type { PromptEstimate } from './prompt.ts';
import { PREVIEW_SOURCE_LENGTH } from './redact.ts';
import { MAX_LABEL_LENGTH, type Redactor } from './redactor.ts';
import { TextTrace } from './trace.ts';
import { count, NO_USAGE, totalOf, UNAVAILABLE } from './usage.ts';

const MAX_TOOL_CALLS = 64;
const MAX_PARSE_ERRORS = 8;

/** Token counts as a provider reported them. `input` includes `cached`, and `output` includes `reasoning`. */
export interface ReportedUsage {
  input?: number | undefined;
  output?: number | undefined;
  cached?: number | undefined;
  reasoning?: number | undefined;
}

interface ToolCall {
  name: string;
  freeText: boolean;
  arguments: TextTrace;
}

/** What a reply said, gathered on either path as it goes by, and reduced to what the ledger may keep. */
export class ReplyNotes {
  prompt: PromptEstimate | undefined;
  finishReason: string | null = null;
  /** The provider has said that its reply is complete. */
  ended = false;
  /** The reply came to a clean end, but is not whole. */
  cutShort = false;
  /** The provider is asked to work on whether or not the caller stays. */
  isBackground = false;

  readonly #spends: Endpoint['spends'];
  readonly #redactor: Redactor;
  readonly #reported: ReportedUsage = {};
  readonly #output = new TokenTally();
  readonly #reasoning = new TokenTally();
  #toolCalls: Map<number | string, ToolCall> | undefined;
  #parseErrors: ParseErrorTrace[] = [];
  #head = '';
  #textLength = 0;
  #began = false;
  #error: LedgerRecord['error'] = null;

  constructor({ spends }: Pick<Endpoint, 'spends'>, redactor: Redactor) {
    this.#redactor = redactor;
    this.#spends = spends;
  }

  /** Notes for another attempt at the same request. */
  afresh(): ReplyNotes {
    return Object.assign(new ReplyNotes({ spends: this.#spends }, this.#redactor), { prompt: this.prompt });
  }

  /** Whether a model may have worked on the request. Until then nothing is estimated, and so nothing is charged. */
  began(began = true): void {
    this.#began = began;
  }

  /** Background work began, and the provider has said neither that it is over nor that it failed. */
  get isStillRunning(): boolean {
    return this.isBackground && this.#began && !this.ended && !this.providerFailed;
  }

  text(delta: string): void {
    if (this.#head.length < PREVIEW_SOURCE_LENGTH) this.#head += delta;
    this.#textLength += delta.length;
    this.#output.add(delta);
  }

  reasoning(delta: string): void {
    this.#reasoning.add(delta);
  }

  /** `freeText` marks a kind of tool whose input is not meant to be JSON. */
  toolCall(index: number | string, name: string | undefined, argumentsDelta: string, freeText = false): void {
    this.#output.add(name ? `${name} ${argumentsDelta}` : argumentsDelta);
    this.#toolCalls ??= new Map();
    let call = this.#toolCalls.get(index);
    if (!call) {
      if (this.#toolCalls.size === MAX_TOOL_CALLS) return;
      call = { name: '', freeText, arguments: new TextTrace() };
      this.#toolCalls.set(index, call);
    }
    call.name ||= name ?? '';
    call.arguments.add(argumentsDelta);
  }

  /** Streams may give running totals, so the last figure wins; they are never added up. */
  usage({ input, output, cached, reasoning }: ReportedUsage): void {
    const reported = this.#reported;
    reported.input = input ?? reported.input;
    reported.output = output ?? reported.output;
    reported.cached = cached ?? reported.cached;
    reported.reasoning = reasoning ?? reported.reasoning;
  }

  finish(reason: string): void {
    this.finishReason = reason;
    this.ended = true;
  }

  /** A provider's or a backend's error, whose message may quote the prompt or the reply. */
  fail(code: string, message: string): void {
    if (this.#error) return;
    const texts = [this.#output.whole, this.#reasoning.whole];
    const output = texts.includes(null) ? null : texts.join(' ');
    this.#error = { code: this.#redactor.label(code), message: this.#redactor.providerError(message, output) };
  }

  get providerFailed(): boolean {
    return this.#error !== null;
  }

  parseError(verdict: string, text: string): void {
    if (this.#parseErrors.length === MAX_PARSE_ERRORS) return;
    const trace = new TextTrace();
    trace.add(text);
    this.#parseErrors.push({
      verdict,
      length: trace.length,
      hash: trace.hash(),
      preview: this.#redactor.text(text, text.length),
    });
  }

  #inputTokens(): Count {
    if (this.#reported.input !== undefined) return count(this.#reported.input, 'provider_reported');
    return this.#began && this.#spends !== 'unknown' ? count(this.prompt?.tokens(), 'estimated') : UNAVAILABLE;
  }

  #outputTokens(reasoning: number | undefined): Count {
    if (this.#reported.output !== undefined) return count(this.#reported.output, 'provider_reported');
    const sawOutput = reasoning !== undefined || !this.#output.isEmpty;
    if (this.#spends !== 'input_and_output' || !sawOutput) return UNAVAILABLE;
    return count(this.#output.tokens() + (reasoning ?? 0), 'estimated');
  }

  currentUsage(): Usage {
    if (this.#spends === 'nothing') return NO_USAGE;
    const reasoning = this.#reasoning.isEmpty ? undefined : this.#reasoning.tokens();
    const input = this.#inputTokens();
    const output = this.#outputTokens(reasoning);
    return {
      input_tokens: input,
      output_tokens: output,
      total_tokens: totalOf(input, output, this.#spends === 'input_and_output'),
      cached_tokens: count(this.#reported.cached, 'provider_reported'),
      reasoning_tokens: count(this.#reported.reasoning, 'provider_reported'),
      reasoning_tokens_estimated: count(reasoning, 'estimated'),
    };
  }

  responsePreview(): string | null {
    return this.#redactor.text(this.#head, this.#textLength);
  }

  summary(): Pick<LedgerRecord, 'usage' | 'finish_reason' | 'parse_errors' | 'error' | 'tool_calls'> {
    return {
      usage: this.currentUsage(),
      finish_reason: this.finishReason?.slice(0, MAX_LABEL_LENGTH) ?? null,
      parse_errors: this.#parseErrors,
      error: this.#error,
      tool_calls: this.#toolCalls ? Array.from(this.#toolCalls.values(), (call) => this.#traceOf(call)) : [],
    };
  }

  #traceOf({ name, freeText, arguments: trace }: ToolCall): ToolCallTrace {
    return {
      name: this.#redactor.label(name),
      arguments_length: trace.length,
      arguments_hash: trace.hash(),
      valid_json: freeText ? null : trace.isJson(),
      preview: this.#redactor.text(trace.head, trace.length),
    };
  }
}
