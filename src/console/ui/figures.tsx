import type { VNode } from 'preact';
import type { Count } from '../../protocol/record.ts';
import { ago, count, fullTime, NONE } from '../lib/format.ts';

type Format = (value: number) => string;

/** The one look of a figure that IOP estimated. The tilde says so where colour cannot. */
export function Estimate({ text }: { text: string }): VNode {
  return (
    <span class="estimate" title="Estimated by IOP: the provider did not report all of it">
      ~{text}
    </span>
  );
}

export function Nothing(): VNode {
  return <span class="faint">{NONE}</span>;
}

export function Figure({ of, format = count }: { of: Count; format?: Format }): VNode {
  if (of.value === null) return <Nothing />;
  return of.source === 'provider_reported' ? <span>{format(of.value)}</span> : <Estimate text={format(of.value)} />;
}

/** A reported sum and an estimated one, which are never added together. */
export function Split({
  reported,
  estimated,
  format = count,
}: {
  reported: number;
  estimated: number;
  format?: Format;
}): VNode {
  if (!reported && !estimated) return <Nothing />;
  return (
    <span class="split">
      {reported > 0 && <span>{format(reported)}</span>}
      {estimated > 0 && <Estimate text={format(estimated)} />}
    </span>
  );
}

export function EstimateNote(): VNode {
  return (
    <p class="footnote">
      Plain figures are the provider's. Those like <Estimate text="120" /> are IOP's estimates, and are counted apart.
    </p>
  );
}

export type Tone = 'good' | 'bad' | 'warn' | 'busy' | 'idle';

export function Status({ tone, text }: { tone: Tone; text: string }): VNode {
  return <span class={`status ${tone}`}>{text}</span>;
}

/** Parts of a whole, side by side. The figures are always in text beside it. */
export function Bar({ whole, parts }: { whole: number; parts: Record<string, number> }): VNode {
  return (
    <span class="bar" aria-hidden="true">
      {Object.entries(parts)
        .filter(([, size]) => size > 0)
        .map(([paint, size]) => (
          <i key={paint} class={`paint ${paint}`} style={{ width: `${Math.min(100, (100 * size) / whole)}%` }} />
        ))}
    </span>
  );
}

export function Ago({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={fullTime(at)}>
      {ago(at)}
    </time>
  );
}
