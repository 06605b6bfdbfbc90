import type { VNode } from 'preact';
import { duration } from '../../lib/format.ts';
import { href } from '../../lib/view.ts';
import { Copyable } from '../../ui/controls.tsx';
import { Figure } from '../../ui/figures.tsx';
import { Problem } from '../../ui/layout.tsx';
import { useRecord } from '../requests/use-record.ts';
import type { Turn } from './conversation.tsx';

/** The figures are the ledger's, so that they carry their source as everywhere else. */
function Receipt({ id }: { id: string }): VNode | null {
  const { data: record, problem } = useRecord(id);
  // A call with an expired key has an ID, but no record.
  if (problem) return null;
  return (
    <>
      {record && record.outcome !== 'running' && record.provider && (
        <>
          <span>{record.provider}</span>
          <span>
            <Figure of={record.usage.input_tokens} /> in, <Figure of={record.usage.output_tokens} /> out
          </span>
          <span>first byte {duration(record.timing.first_byte_ms)}</span>
          <span>total {duration(record.timing.total_ms)}</span>
        </>
      )}
      <a href={href(`requests/${id}`)}>Open the record</a>
    </>
  );
}

export function TurnView({ turn }: { turn: Turn }): VNode {
  const { state, reasoning, content, finishReason, requestId } = turn;
  const streaming = state === 'streaming';
  return (
    <>
      <p class="prompt">{turn.prompt}</p>
      <article class="answer" aria-label={`Reply of ${turn.model}`} aria-busy={streaming}>
        <h3>{turn.model}</h3>
        {reasoning && (
          <details class="reasoning" open>
            <summary>Reasoning</summary>
            <p>{reasoning.trim()}</p>
          </details>
        )}
        {(content || streaming) && <p class="content">{content.trimStart()}</p>}
        {turn.toolCalls.map((call, index) => (
          <pre key={index}>
            {call.name}({call.arguments})
          </pre>
        ))}
        <Problem text={turn.problem} />
        {!streaming && (
          <footer>
            {state === 'stopped' && <span>Stopped</span>}
            {finishReason === 'length' && <span>Cut at the token limit</span>}
            {requestId && <Receipt id={requestId} />}
            <details>
              <summary>Request body</summary>
              <Copyable label="Request body" text={turn.body} />
            </details>
          </footer>
        )}
      </article>
    </>
  );
}
