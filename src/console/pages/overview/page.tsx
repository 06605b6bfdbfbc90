import type { ComponentChildren, VNode } from 'preact';
import type { SeriesPoint } from '../../../protocol/admin/ledger.ts';
import { compact, count, duration, NONE, percent, plural, usd } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { useQuery } from '../../lib/use-query.ts';
import { choice, go, href, type View } from '../../lib/view.ts';
import { Segments } from '../../ui/controls.tsx';
import { Estimate } from '../../ui/figures.tsx';
import { FirstCall } from '../../ui/first-call.tsx';
import { Empty, Loaded, Page } from '../../ui/layout.tsx';
import { Health, useProviders } from '../providers/health.tsx';
import { Chart, type ChartSpec } from './chart.tsx';

const REFRESH_MS = 15_000;
const WINDOWS = { '1h': '1 hour', '24h': '24 hours', '7d': '7 days', '30d': '30 days' };

const tokenChart = (title: string, side: 'input' | 'output'): ChartSpec => ({
  title,
  shape: 'bars',
  format: count,
  formatTick: compact,
  series: [
    { label: 'Reported', paint: 'accent', read: (point) => point[`${side}_tokens_reported`] },
    { label: 'Estimated', paint: 'estimated', read: (point) => point[`${side}_tokens_estimated`] },
  ],
});

const CHARTS: ChartSpec[] = [
  {
    title: 'Requests',
    shape: 'bars',
    format: count,
    formatTick: compact,
    series: [
      { label: 'Served', paint: 'accent', read: (point) => point.requests - point.errors },
      { label: 'Errors', paint: 'bad', read: (point) => point.errors },
    ],
  },
  {
    title: 'Time to first byte',
    shape: 'lines',
    format: duration,
    formatTick: duration,
    series: [
      { label: 'Median', paint: 'accent', read: (point) => point.first_byte_p50_ms },
      { label: '95th percentile', paint: 'soft', read: (point) => point.first_byte_p95_ms },
    ],
  },
  tokenChart('Input tokens', 'input'),
  tokenChart('Output tokens', 'output'),
];

function Stat({ label, value, children }: { label: string; value: string; children: ComponentChildren }): VNode {
  return (
    <div>
      <dt>{label}</dt>
      <dd class="stat">{value}</dd>
      <dd class="muted">{children}</dd>
    </div>
  );
}

function Stats({ total }: { total: SeriesPoint }): VNode {
  const besides = (estimated: number, format: (value: number) => string): ComponentChildren =>
    estimated ? (
      <>
        and <Estimate text={format(estimated)} /> estimated
      </>
    ) : (
      'none estimated'
    );
  return (
    <dl class="card stats">
      <Stat label="Requests" value={count(total.requests)}>
        {total.errors ? `${plural(total.errors, 'error')}, ${percent(total.errors / total.requests)}` : 'no errors'}
      </Stat>
      <Stat label="Median first byte" value={duration(total.first_byte_p50_ms)}>
        {total.first_byte_p95_ms === null ? 'no replies yet' : `95% within ${duration(total.first_byte_p95_ms)}`}
      </Stat>
      <Stat label="Reported tokens" value={compact(total.input_tokens_reported + total.output_tokens_reported)}>
        {besides(total.input_tokens_estimated + total.output_tokens_estimated, compact)}
      </Stat>
      {total.cost_usd_reported || total.cost_usd_estimated ? (
        <Stat label="Cost" value={usd(total.cost_usd_reported)}>
          {besides(total.cost_usd_estimated, usd)}
        </Stat>
      ) : (
        <Stat label="Cost" value={NONE}>
          no priced usage
        </Stat>
      )}
    </dl>
  );
}

function ProviderStrip(): VNode | null {
  const { data, problem } = useProviders();
  // Health that could not be refreshed would mislead; the charts' own query reports the outage.
  if (problem || data?.providers.length === 0) return null;
  return (
    <ul class="provider-strip" aria-label="Providers">
      {data?.providers.map((provider) => (
        <li key={provider.name}>
          <a href={href('providers')}>
            {provider.name}
            <Health provider={provider} />
          </a>
        </li>
      ))}
    </ul>
  );
}

export function Overview({ params }: View): VNode {
  const { call } = useSession();
  const window = choice(WINDOWS, params.window) ?? '24h';
  const series = useQuery((signal) => call('getSeries', { query: { window }, signal }), {
    subject: window,
    everyMs: REFRESH_MS,
  });
  return (
    <Page
      title="Overview"
      note={`Traffic through ${location.host}`}
      actions={
        <Segments label="Window" choices={WINDOWS} chosen={window} onChoose={(window) => go('overview', { window })} />
      }
    >
      <ProviderStrip />
      <Loaded query={series}>
        {(data) =>
          data.total.requests ? (
            <>
              <Stats total={data.total} />
              <div class="charts">
                {CHARTS.map((chart) => (
                  <Chart key={chart.title} chart={chart} data={data} />
                ))}
              </div>
            </>
          ) : (
            <div class="card">
              <Empty
                title={`No requests in the last ${WINDOWS[window].replace('1 ', '')}`}
                note={
                  <>
                    Send one from the <a href={href('playground')}>playground</a>, or with a{' '}
                    <a href={href('keys')}>key</a> from any OpenAI client.
                  </>
                }
              >
                <FirstCall />
              </Empty>
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
