import type { ComponentChildren, VNode } from 'preact';
import type { Attempt, Count, LedgerRecord, Source, ToolCallTrace } from '../../../protocol/record.ts';
import { count, duration, fullTime, plural, usd } from '../../lib/format.ts';
import { href } from '../../lib/view.ts';
import { Copyable } from '../../ui/controls.tsx';
import { Dialog } from '../../ui/dialog.tsx';
import { Bar, Figure, Status } from '../../ui/figures.tsx';
import { Facts, Loaded } from '../../ui/layout.tsx';
import { OUTCOMES, OutcomeStatus } from './outcome.tsx';
import { useRecord } from './use-record.ts';

const SOURCES: Record<Source, string> = {
  provider_reported: 'Provider-reported',
  estimated: 'Estimated by IOP',
  mixed: 'Partly estimated',
  unavailable: 'Not known',
};

// No provider reports a cost: it is the catalog's price for the counts.
const COST_SOURCES: Record<Source, string> = {
  provider_reported: 'From reported counts',
  estimated: 'From estimated counts',
  mixed: 'Partly estimated',
  unavailable: 'No price, or no counts',
};

function Part({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <section class="part" aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

function Timing({ timing }: LedgerRecord): VNode {
  const { queue_ms, first_byte_ms, total_ms } = timing;
  const phases = [
    { label: 'Queued', paint: 'faint', ms: queue_ms },
    { label: 'Waiting', paint: 'soft', ms: Math.max(0, (first_byte_ms ?? total_ms ?? 0) - queue_ms) },
    {
      label: 'Replying',
      paint: 'accent',
      ms: first_byte_ms === null || total_ms === null ? null : total_ms - first_byte_ms,
    },
  ];
  return (
    <Part title="Timing">
      <Bar whole={total_ms || 1} parts={Object.fromEntries(phases.map(({ paint, ms }) => [paint, ms ?? 0]))} />
      <dl class="legend">
        {[
          ...phases,
          { label: 'First byte', paint: '', ms: first_byte_ms },
          { label: 'Total', paint: '', ms: total_ms },
        ].map(({ label, paint, ms }) => (
          <div key={label}>
            <dt>
              {paint && <i class={`paint ${paint}`} />}
              {label}
            </dt>
            <dd>{duration(ms)}</dd>
          </div>
        ))}
      </dl>
    </Part>
  );
}

function UsageSources({ usage, cost_usd, kept }: LedgerRecord): VNode {
  const line = (label: string, figure: Count, format = count, sources = SOURCES): VNode => (
    <tr>
      <th scope="row">{label}</th>
      <td class="number">
        <Figure of={figure} format={format} />
      </td>
      <td class="muted">{sources[figure.source]}</td>
    </tr>
  );
  return (
    <Part title="Usage">
      <table class="sources">
        <tbody>
          {line('Input tokens', usage.input_tokens)}
          {line('Output tokens', usage.output_tokens)}
          {line('Total tokens', usage.total_tokens)}
          {line('Cached input', usage.cached_tokens)}
          {usage.cache_write_tokens.value !== null && line('Written to cache', usage.cache_write_tokens)}
          {line('Reasoning', usage.reasoning_tokens)}
          {usage.reasoning_tokens_estimated.value !== null &&
            line('Visible reasoning', usage.reasoning_tokens_estimated)}
          {line('Cost', cost_usd, usd, COST_SOURCES)}
        </tbody>
      </table>
      {kept && (
        <p class="notice">
          Its true use is unknown, so the key is also charged {plural(kept.tokens, 'token')} and {usd(kept.usd)} of what
          it reserved. A background response is corrected when it ends.
        </p>
      )}
    </Part>
  );
}

function AttemptLine({ provider, model, status, error }: Attempt): VNode {
  const failed = error !== undefined || (status ?? 0) >= 400;
  return (
    <li>
      <strong>{provider}</strong>
      {model && <span class="muted">for the fallback {model}</span>}
      {error && <code>{error}</code>}
      <Status tone={failed ? 'bad' : status ? 'good' : 'idle'} text={status ? `HTTP ${status}` : 'No reply'} />
    </li>
  );
}

function Verdict({ valid_json }: ToolCallTrace): VNode {
  if (valid_json === null) return <Status tone="idle" text="Not checked" />;
  return valid_json ? <Status tone="good" text="Valid JSON" /> : <Status tone="bad" text="Invalid JSON" />;
}

function Trace(props: { name: string; length: number; hash: string; preview: string | null; children?: VNode }): VNode {
  return (
    <li>
      <strong>{props.name}</strong>
      <small class="muted" title={`Keyed hash ${props.hash}`}>
        {plural(props.length, 'character')}, hash <code>{props.hash.slice(0, 8)}</code>
      </small>
      {props.children}
      {props.preview && <pre>{props.preview}</pre>}
    </li>
  );
}

/** A value that links to the other requests that share it. */
const filterLink = (name: string, value: string | null | undefined): VNode | null =>
  value ? <a href={href('requests', { [name]: value })}>{value}</a> : null;

function Detail({ record }: { record: LedgerRecord }): VNode {
  const { outcome, error, metadata, preview, attempts, tool_calls, parse_errors, inserted } = record;
  const { meaning, tone } = OUTCOMES[outcome];
  return (
    <>
      <div class="row">
        <OutcomeStatus outcome={outcome} />
        {record.status !== null && <span class="muted">HTTP {record.status}</span>}
        <time class="muted">{fullTime(record.started_at)}</time>
      </div>
      {(error || meaning) && (
        <p class={tone === 'bad' ? 'problem' : 'notice'}>
          <span>
            {error && <code>{error.code}</code>} {error?.message ?? meaning}
          </span>
        </p>
      )}
      <Facts
        facts={{
          Model: filterLink('model', record.model),
          Provider: filterLink('provider', record.provider),
          'Served as': record.served_model,
          Key: filterLink('key', record.key),
          Team: filterLink('team', record.team),
          Principal: filterLink('principal', metadata.principal),
          Workspace: filterLink('workspace', metadata.workspace),
          Task: filterLink('task_id', metadata.task_id),
          Endpoint: record.endpoint,
          Path: record.path && `${record.path}${record.stream ? ', streamed' : ''}`,
          'Finish reason': record.finish_reason,
          'Added by policy': inserted.length ? inserted.join(', ') : null,
          Client: record.user_agent,
          Run: record.run_id,
        }}
      />
      <Timing {...record} />
      {attempts.length > 0 && (
        <Part title="Attempts">
          <ol class="traces numbered">{attempts.map(AttemptLine)}</ol>
        </Part>
      )}
      <UsageSources {...record} />
      {tool_calls.length > 0 && (
        <Part title="Tool calls">
          <ol class="traces">
            {tool_calls.map((call, index) => (
              <Trace key={index} {...call} length={call.arguments_length} hash={call.arguments_hash}>
                <Verdict {...call} />
              </Trace>
            ))}
          </ol>
        </Part>
      )}
      {parse_errors.length > 0 && (
        <Part title="Parse errors">
          <ol class="traces">
            {parse_errors.map((trace, index) => (
              <Trace key={index} {...trace} name={trace.verdict} />
            ))}
          </ol>
        </Part>
      )}
      {(preview.request || preview.response) && (
        <Part title="Previews">
          <Facts facts={{ Request: preview.request, Reply: preview.response }} />
        </Part>
      )}
      <details>
        <summary>The record as JSON</summary>
        <Copyable label="The record as JSON" text={JSON.stringify(record, null, 2)} />
      </details>
    </>
  );
}

export function RequestDrawer({ id, onClose }: { id: string; onClose: () => void }): VNode {
  const record = useRecord(id);
  return (
    <Dialog drawer title={id} onClose={onClose}>
      <Loaded query={record}>{(data) => <Detail record={data} />}</Loaded>
    </Dialog>
  );
}
