import type { Count, LedgerRecord, ParseErrorTrace, ToolCallTrace, Usage } from '../../protocol/record.ts';
import type { Endpoint } from '../apis/endpoints.ts';
import type { Ending } from '../apis/responses/ending.ts';
import { count, detailsOf, NO_USAGE, totalOf, UNAVAILABLE } from '../usage/counts.ts';
import { type FanOut, ONE_REPLY } from '../usage/fan-out.ts';
import { type Reckoning, UsageReports } from '../usage/reports.ts';
import { TokenTally } from './estimate.ts';
import type { PromptEstimate } from './prompt.ts';
import type { PreviewDraft, Redactor } from './redactor.ts';
import { TextTrace } from './trace.ts';

const MAX_TOOL_CALLS = 64;
const MAX_PARSE_ERRORS = 8;

interface ToolCall {
  name: string;
  freeText: boolean;
  arguments: TextTrace;
}

/** What a reply said, gathered on either path as it goes by, and reduced to what the ledger may keep. */
export class ReplyNotes {
  prompt: PromptEstimate | undefined;
  finishReason: string | null = null;
  fanOut: FanOut = ONE_REPLY;
  /** The provider's id for a response of the Responses API. */
  responseId: string | undefined;
  /** How the stored response that this call is about has ended. */
  ending: Ending | undefined;
  /** The reply comes in one piece at its end, so until then there is no telling how much has been generated. */
  isOutputHidden = false;
  /** The reply came to a clean end, but is not whole. */
  cutShort = false;
  /** The provider is asked to work on whether or not the caller stays. */
  isBackground = false;

  readonly reports = new UsageReports();

  readonly #spends: Endpoint['spends'];
  readonly #redactor: Redactor;
  readonly #output = new TokenTally();
  readonly #reasoning = new TokenTally();
  #toolCalls: Map<number | string, ToolCall> | undefined;
  #parseErrors: ParseErrorTrace[] = [];
  #preview: PreviewDraft | undefined;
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

  /** The provider, or the way to it, has failed. If that was before any output, the key owes nothing. */
  brokeOff(): void {
    this.#began &&= this.#hasOutput || this.isBackground;
  }

  /** Background work began, and the provider has said neither that it is over nor that it failed. */
  get isStillRunning(): boolean {
    return this.isBackground && this.#began && !this.reports.allFinished && !this.providerFailed;
  }

  /** The provider has said that its reply is complete. */
  get ended(): boolean {
    return this.reports.isComplete || this.reports.allFinished;
  }

  /** A provider took the call on, and did not fail before its first output. */
  get isChargeable(): boolean {
    return this.#spends !== 'nothing' && this.#began && (!this.providerFailed || this.#hasOutput);
  }

  get #hasOutput(): boolean {
    return !this.#output.isEmpty || !this.#reasoning.isEmpty;
  }

  /** Only the first choice is previewed. */
  text(delta: string, choice = 0): void {
    this.reports.output(choice, delta.length);
    this.#output.add(delta);
    if (choice !== 0 || !delta) return;
    this.#preview ??= this.#redactor.draft();
    this.#preview.add(delta);
  }

  reasoning(delta: string, choice = 0): void {
    this.reports.output(choice, delta.length);
    this.#reasoning.add(delta);
  }

  /** `freeText` marks a kind of tool whose input is not meant to be JSON. */
  toolCall(
    index: number | string,
    name: string | undefined,
    argumentsDelta: string,
    freeText = false,
    choice = 0,
  ): void {
    const written = name ? `${name} ${argumentsDelta}` : argumentsDelta;
    this.reports.output(choice, written.length);
    this.#output.add(written);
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

  finish(reason: string, choice = 0): void {
    this.finishReason = reason;
    this.reports.finish(choice);
  }

  /** A stream's last event has come. */
  complete(): void {
    this.reports.isComplete = true;
  }

  sawWholeReply(): void {
    this.complete();
    this.isOutputHidden = false;
  }

  /** A provider's or a backend's error, whose message may quote the prompt or the reply. */
  fail(code: string, message: string): void {
    if (this.#error) return;
    const texts = [this.#output.whole, this.#reasoning.whole];
    const output = texts.includes(null) ? null : texts.join(' ');
    this.#error = { code: this.#redactor.code(code, output), message: this.#redactor.providerError(message, output) };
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

  #inputTokens({ input, isInputExact }: Reckoning): Count {
    if (input !== undefined) return count(input, isInputExact ? 'provider_reported' : 'estimated');
    return this.isChargeable && this.#spends !== 'unknown' ? count(this.prompt?.tokens(), 'estimated') : UNAVAILABLE;
  }

  #outputTokens({ output, isOutputExact }: Reckoning): Count {
    if (output !== undefined) return count(output, isOutputExact ? 'provider_reported' : 'estimated');
    return this.#spends === 'input_and_output' && this.#hasOutput
      ? count(this.#estimateOutput(), 'estimated')
      : UNAVAILABLE;
  }

  #estimateOutput(): number {
    return this.#output.tokens() + this.#reasoning.tokens();
  }

  currentUsage(): Usage {
    if (this.#spends === 'nothing') return NO_USAGE;
    const generates = this.#spends === 'input_and_output';
    const reckoning = this.reports.reckon(this.fanOut, () => this.#estimateOutput());
    // A refusal may come inside a reply that began with 200.
    if (this.providerFailed && !this.#hasOutput && !reckoning.output) return NO_USAGE;
    const sawReasoning = !this.#reasoning.isEmpty;
    // A zero beside text that can be seen is no count.
    if (reckoning.output === 0 && this.#hasOutput) reckoning.output = undefined;
    if (sawReasoning) reckoning.reasoning ||= undefined;
    const input = this.#inputTokens(reckoning);
    const output = this.#outputTokens(reckoning);
    const isOpenEnded = generates && output.value === null && (this.isOutputHidden || this.isStillRunning);
    return {
      input_tokens: input,
      output_tokens: output,
      total_tokens: isOpenEnded ? UNAVAILABLE : totalOf(input, output, generates),
      ...detailsOf(reckoning),
      reasoning_tokens_estimated: sawReasoning ? count(this.#reasoning.tokens(), 'estimated') : UNAVAILABLE,
    };
  }

  responsePreview(): string | null {
    return this.#preview?.finish() || null;
  }

  summary(): Pick<LedgerRecord, 'usage' | 'finish_reason' | 'parse_errors' | 'error' | 'tool_calls'> {
    return {
      usage: this.currentUsage(),
      finish_reason: this.finishReason && this.#redactor.code(this.finishReason, this.#output.whole),
      parse_errors: this.#parseErrors,
      error: this.#error,
      tool_calls: this.#toolCalls ? Array.from(this.#toolCalls.values(), (call) => this.#traceOf(call)) : [],
    };
  }

  #traceOf({ name, freeText, arguments: trace }: ToolCall): ToolCallTrace {
    return {
      name: this.#redactor.name(name),
      arguments_length: trace.length,
      arguments_hash: trace.hash(),
      valid_json: freeText ? null : trace.isJson(),
      preview: this.#redactor.text(trace.head, trace.length),
    };
  }
}
