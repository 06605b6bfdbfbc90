import type { TargetedKeyboardEvent, VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type uPlot from 'uplot';
import type { AdminOutput } from '../../../client/admin.ts';
import type { SeriesPoint } from '../../../protocol/admin/ledger.ts';
import { DAY_MS, day, minute, NONE, utcDate } from '../../lib/format.ts';
import { onThemeChange } from '../../lib/theme.ts';
import { Estimate } from '../../ui/figures.tsx';
import { Card } from '../../ui/layout.tsx';
import { drawPlot, type Paint, type PlotSpec, plotData } from './plot.ts';

export interface ChartSpec {
  title: string;
  shape: PlotSpec['shape'];
  format: (value: number) => string;
  formatTick: (value: number) => string;
  series: { label: string; paint: Paint; read: (point: SeriesPoint) => number | null }[];
}

const STEPS_BY_KEY: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

const stepName = (atMs: number, stepMs: number): string =>
  stepMs === DAY_MS ? `${utcDate(atMs)} UTC` : `${day(atMs)}, ${minute(atMs)} – ${minute(atMs + stepMs)}`;

/** The legend is also the readout: it has the window's figures, or those of the step under the pointer or keyboard. */
export function Chart({ chart, data }: { chart: ChartSpec; data: AdminOutput<'getSeries'> }): VNode {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [step, setStep] = useState<number>();
  const [repaints, setRepaints] = useState(0);
  const spec: PlotSpec = {
    ...chart,
    timesMs: data.points.map(({ at }) => Date.parse(at)),
    stepMs: data.step_s * 1000,
    series: chart.series.map((series) => ({ ...series, values: data.points.map(series.read) })),
  };

  useEffect(() => onThemeChange(() => setRepaints((count) => count + 1)), []);
  useLayoutEffect(() => {
    const element = host.current as HTMLElement;
    const drawn = drawPlot(element, spec, setStep);
    const resizes = new ResizeObserver(() => drawn.setSize({ width: element.clientWidth, height: drawn.height }));
    resizes.observe(element);
    plot.current = drawn;
    return () => {
      resizes.disconnect();
      drawn.destroy();
    };
  }, [repaints, spec.stepMs]);
  useLayoutEffect(() => plot.current?.setData(plotData(spec)), [data]);

  function moveCursor(event: TargetedKeyboardEvent<HTMLElement>): void {
    const move = STEPS_BY_KEY[event.key];
    if (!move || !plot.current) return;
    event.preventDefault();
    const next = Math.max(0, Math.min(data.points.length - 1, (step ?? data.points.length) + move));
    plot.current.setCursor({ left: plot.current.valToPos(plot.current.data[0][next] ?? 0, 'x'), top: 0 });
  }

  const point = step === undefined ? undefined : data.points[step];
  const when = point && stepName(Date.parse(point.at), spec.stepMs);
  const readings = chart.series.map(({ label, paint, read }) => {
    const value = read(point ?? data.total);
    return {
      label,
      paint,
      estimated: paint === 'estimated' && !!value,
      text: value === null ? NONE : chart.format(value),
    };
  });
  return (
    <Card title={chart.title} actions={<small class="muted">{when}</small>}>
      <dl class="legend">
        {readings.map(({ label, paint, estimated, text }) => (
          <div key={label}>
            <dt>
              <i class={`paint ${paint}`} />
              {label}
            </dt>
            <dd>{estimated ? <Estimate text={text} /> : text}</dd>
          </div>
        ))}
      </dl>
      <div
        ref={host}
        class="plot"
        role="slider"
        tabIndex={0}
        aria-label={`${chart.title} over time`}
        aria-valuemin={0}
        aria-valuemax={data.points.length - 1}
        aria-valuenow={step ?? data.points.length - 1}
        aria-valuetext={`${when ?? 'In all'}: ${readings.map(({ label, text }) => `${label} ${text}`).join(', ')}`}
        onKeyDown={moveCursor}
        onBlur={() => plot.current?.setCursor({ left: -10, top: -10 })}
      />
    </Card>
  );
}
