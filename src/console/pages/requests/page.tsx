import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { LedgerRecord } from '../../../protocol/record.ts';
import { clock, duration, fullTime, plural } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { useQuery } from '../../lib/use-query.ts';
import { go, href, type Params, type View } from '../../lib/view.ts';
import { Button } from '../../ui/controls.tsx';
import { Download } from '../../ui/download.tsx';
import { EstimateNote, Figure, Nothing, Status } from '../../ui/figures.tsx';
import { FirstCall } from '../../ui/first-call.tsx';
import { Empty, Loaded, Page } from '../../ui/layout.tsx';
import { type Column, Table, TwoLines } from '../../ui/table.tsx';
import { RequestDrawer } from './detail.tsx';
import { Filters, isFiltered, recordFilter } from './filters.tsx';
import { OutcomeStatus } from './outcome.tsx';

const REFRESH_MS = 2000;
const LIVE = { tone: 'good', text: 'Live' } as const;
const RETRYING = { tone: 'busy', text: 'Retrying' } as const;
const PAUSED = { tone: 'idle', text: 'Paused' } as const;

/** What a reader scanning the list would want to open a request for. */
function remark({ status, attempts, tool_calls, parse_errors }: LedgerRecord): VNode | string | undefined {
  if (status !== null && status >= 400) return `HTTP ${status}`;
  if (tool_calls.some(({ valid_json }) => valid_json === false)) return <span class="alarm">Bad tool call</span>;
  if (parse_errors.length) return <span class="alarm">{plural(parse_errors.length, 'parse error')}</span>;
  if (attempts.length > 1) return plural(attempts.length, 'attempt');
  return tool_calls.length ? plural(tool_calls.length, 'tool call') : undefined;
}

const columns = (params: Params): Column<LedgerRecord>[] => [
  {
    label: 'Time',
    cell: ({ id, started_at }) => (
      <a class="row-link" href={href(`requests/${id}`, params)} title={fullTime(started_at)}>
        {clock(started_at)}
      </a>
    ),
  },
  {
    label: 'Outcome',
    cell: (record) => (
      <TwoLines under={remark(record)}>
        <OutcomeStatus outcome={record.outcome} />
      </TwoLines>
    ),
  },
  { label: 'Model', cell: ({ model, provider }) => <TwoLines under={provider}>{model ?? <Nothing />}</TwoLines> },
  { label: 'Key', cell: ({ key, metadata, team }) => <TwoLines under={metadata.principal ?? team}>{key}</TwoLines> },
  {
    label: 'Prompt',
    kind: 'fill',
    minor: true,
    cell: ({ preview, endpoint }) => <span class="muted">{preview.request ?? endpoint}</span>,
  },
  { label: 'Input', kind: 'number', cell: ({ usage }) => <Figure of={usage.input_tokens} /> },
  { label: 'Output', kind: 'number', cell: ({ usage }) => <Figure of={usage.output_tokens} /> },
  { label: 'First byte', kind: 'number', minor: true, cell: ({ timing }) => duration(timing.first_byte_ms) },
  { label: 'Total', kind: 'number', minor: true, cell: ({ timing }) => duration(timing.total_ms) },
];

function NoRequests({ params }: { params: Params }): VNode {
  return isFiltered(params) ? (
    <Empty title="No request matches" note="Filters match whole values, and records go when their retention ends.">
      <a href={href('requests')}>Clear the filters</a>
    </Empty>
  ) : (
    <Empty title="No requests yet" note="Each call made with a key appears here as it starts.">
      <FirstCall />
    </Empty>
  );
}

export function Requests({ item, params }: View): VNode {
  const { call } = useSession();
  const [paused, setPaused] = useState(false);
  const { cursor } = params;
  const live = !paused && !cursor;
  const list = useQuery((signal) => call('listRequests', { query: { ...recordFilter(params), cursor }, signal }), {
    subject: params,
    everyMs: live && !item ? REFRESH_MS : undefined,
  });
  const exportAs = (format: 'csv' | 'jsonl'): VNode => (
    <Download
      text={format.toUpperCase()}
      name={`iop-requests.${format}`}
      load={() => call('exportRequests', { query: { ...recordFilter(params), format } })}
    />
  );
  return (
    <Page
      title="Requests"
      note="Every call made with a key, newest first"
      actions={
        <>
          {!cursor && (
            <Button kind="quiet" label="Live updates" pressed={live} onClick={() => setPaused(!paused)}>
              <Status {...(paused ? PAUSED : list.problem ? RETRYING : LIVE)} />
            </Button>
          )}
          {exportAs('csv')}
          {exportAs('jsonl')}
        </>
      }
    >
      <Filters params={params} />
      <Loaded query={list}>
        {({ records, next_cursor }) => (
          <>
            <div class="card request-list">
              {records.length ? (
                <Table label="Requests" columns={columns(params)} rows={records} rowKey={({ id }) => id} />
              ) : (
                <NoRequests params={params} />
              )}
            </div>
            <div class="row spread">
              {records.length > 0 && <EstimateNote />}
              <nav class="row" aria-label="More requests">
                {cursor && (
                  <a class="button" href={href('requests', { ...params, cursor: undefined })}>
                    Newest
                  </a>
                )}
                {next_cursor && (
                  <a
                    class="button"
                    href={href('requests', { ...params, cursor: next_cursor })}
                    onClick={() => scrollTo(0, 0)}
                  >
                    Older
                  </a>
                )}
              </nav>
            </div>
          </>
        )}
      </Loaded>
      {item && <RequestDrawer key={item} id={item} onClose={() => go('requests', params)} />}
    </Page>
  );
}
