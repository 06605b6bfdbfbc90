import type { ReportedUsage } from './counts.ts';
import { type FanOut, repliesIn } from './fan-out.ts';

/** Past this, further choices share one entry, and the sum is no longer exact. */
const MAX_CHOICES = 20_000;
/** Fewer characters than this say too little about a model's tokens. */
const MIN_CALIBRATION_CHARS = 4;

interface Choice {
  chars: number;
  isFinished: boolean;
  report: ReportedUsage | undefined;
  /** `chars` at the time of the report. */
  reportedChars: number;
}

/** What a provider's reports come to. A figure that is not exact is the best estimate that they allow. */
export interface Reckoning extends ReportedUsage {
  isInputExact: boolean;
  isOutputExact: boolean;
}

const add = (sum: number | undefined, more: number | undefined): number | undefined =>
  more === undefined ? sum : (sum ?? 0) + more;

function overlay(under: ReportedUsage | undefined, over: ReportedUsage): ReportedUsage {
  if (!under) return over;
  return {
    input: over.input ?? under.input,
    output: over.output ?? under.output,
    cached: over.cached ?? under.cached,
    cacheWrite: over.cacheWrite ?? under.cacheWrite,
    reasoning: over.reasoning ?? under.reasoning,
  };
}

/**
 * Gathers the counts that a provider gives: for the whole call, or choice by choice, once or as running totals.
 * Of each the last stands, and one for the whole call wins.
 */
export class UsageReports {
  readonly #choices = new Map<number, Choice>();
  #total: ReportedUsage | undefined;
  #chars = 0;
  #charsAtTotal = 0;
  #unfinished = 0;
  #isInputGuessed = false;
  #isOutputGuessed = false;
  /** The provider has said that nothing more is coming. */
  isComplete = false;

  #choice(index: number): Choice {
    const place = Math.min(index, MAX_CHOICES);
    let choice = this.#choices.get(place);
    if (!choice) {
      choice = { chars: 0, isFinished: false, report: undefined, reportedChars: 0 };
      this.#choices.set(place, choice);
      this.#unfinished++;
    }
    return choice;
  }

  /** Every choice that has begun has finished. */
  get allFinished(): boolean {
    return this.#choices.size > 0 && this.#unfinished === 0;
  }

  output(index: number, chars: number): void {
    this.#choice(index).chars += chars;
    this.#chars += chars;
  }

  finish(index: number): void {
    const choice = this.#choice(index);
    if (!choice.isFinished) this.#unfinished--;
    choice.isFinished = true;
  }

  /** `guessed` names the figures that are not the provider's own count. */
  total(report: ReportedUsage, guessed?: 'input' | 'all'): void {
    this.#total = overlay(this.#total, report);
    if (report.input !== undefined) this.#isInputGuessed = guessed !== undefined;
    this.#isOutputGuessed = guessed === 'all';
    if (report.output !== undefined) this.#charsAtTotal = this.#chars;
  }

  forChoice(index: number, report: ReportedUsage): void {
    const choice = this.#choice(index);
    choice.report = overlay(choice.report, report);
    if (report.output !== undefined) choice.reportedChars = choice.chars;
  }

  /** Whether this choice is the last of several to finish, and no other has had a report of its own. */
  isLoneReporter(index: number): boolean {
    if (this.#choices.size < 2 || !this.allFinished) return false;
    for (const [other, { report }] of this.#choices) if (report && other !== index) return false;
    return true;
  }

  /** `estimateOutput` is a count of all the output that was seen. */
  reckon(fanOut: FanOut, estimateOutput: () => number): Reckoning {
    const total = this.#total;
    const sum = total
      ? { ...total, isInputExact: !this.#isInputGuessed, isOutputExact: !this.#isOutputGuessed }
      : this.#sum(fanOut);
    // For a list of prompts, vLLM gives the cached part of one.
    if (total && fanOut.promptSizes.length > 0) sum.cached = undefined;
    // A total may come just before the last output, as from Codex.
    if (sum.output === undefined || (total && (this.isComplete || this.allFinished))) return sum;
    let reportedChars = this.#charsAtTotal;
    if (!total) for (const choice of this.#choices.values()) reportedChars += choice.reportedChars;
    if (reportedChars === this.#chars) return sum;
    const canCalibrate = reportedChars >= MIN_CALIBRATION_CHARS && sum.output > 0;
    const tokensPerChar = canCalibrate ? sum.output / reportedChars : estimateOutput() / this.#chars;
    const output = sum.output + Math.ceil((this.#chars - reportedChars) * tokensPerChar);
    return { ...sum, output, reasoning: undefined, isOutputExact: false };
  }

  /** Output adds up over choices. A prompt counts once however many choices it has, as in a total. */
  #sum(fanOut: FanOut): Reckoning {
    const { promptSizes, choicesPerPrompt } = fanOut;
    const isKnown = !this.#choices.has(MAX_CHOICES);
    let isOutputExact = isKnown && (this.isComplete || this.#choices.size >= repliesIn(fanOut));
    let output: number | undefined;
    let reasoning: number | undefined;
    const prompts = new Map<number, ReportedUsage | undefined>();
    for (const [index, { report, isFinished }] of this.#choices) {
      isOutputExact &&= report?.output !== undefined && (isFinished || this.isComplete);
      output = add(output, report?.output);
      reasoning = add(reasoning, report?.reasoning);
      const prompt = promptSizes.length ? Math.floor(index / choicesPerPrompt) : 0;
      if (prompts.get(prompt)?.input === undefined) prompts.set(prompt, report);
    }

    const sum: Reckoning = {
      output,
      reasoning: isOutputExact ? reasoning : undefined,
      isOutputExact,
      isInputExact: true,
    };
    let [begunSize, reportedSize, reported] = [0, 0, 0];
    for (const [prompt, report] of prompts) {
      const size = Math.max(1, promptSizes[prompt] ?? 1);
      begunSize += size;
      if (report?.input === undefined) continue;
      reportedSize += size;
      reported++;
      sum.input = add(sum.input, report.input);
      sum.cached = add(sum.cached, report.cached);
      sum.cacheWrite = add(sum.cacheWrite, report.cacheWrite);
    }
    if (sum.input === undefined || (isKnown && reported >= promptSizes.length)) return sum;
    const input = Math.round((sum.input * begunSize) / reportedSize);
    return { ...sum, input, cached: undefined, cacheWrite: undefined, isInputExact: false };
  }
}
