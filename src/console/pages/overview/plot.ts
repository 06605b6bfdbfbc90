import uPlot from 'uplot';
import { DAY_MS, day, minute } from '../../lib/format.ts';

const HEIGHT_PX = 196;
const AXIS_FONT = '11px Inter, sans-serif';

/** The names of the colours in base.css. An estimate is hatched as well. */
export type Paint = 'accent' | 'soft' | 'bad' | 'estimated';

export interface PlotSpec {
  /** Bars are stacked, the first at the bottom. */
  shape: 'bars' | 'lines';
  series: { label: string; paint: Paint; values: (number | null)[] }[];
  /** When each step begins. */
  timesMs: number[];
  stepMs: number;
  formatTick: (value: number) => string;
}

/** A canvas cannot read a CSS variable, nor pick between light and dark. */
function colour(host: HTMLElement, name: string): string {
  const probe = host.appendChild(document.createElement('i'));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function hatching(color: string): CanvasPattern {
  const size = Math.round(4 * devicePixelRatio);
  const pen = new OffscreenCanvas(size, size).getContext('2d') as OffscreenCanvasRenderingContext2D;
  Object.assign(pen, { fillStyle: color, strokeStyle: color, lineWidth: size / 3, globalAlpha: 0.25 });
  pen.fillRect(0, 0, size, size);
  pen.globalAlpha = 1;
  for (const shift of [-size, 0, size]) pen.stroke(new Path2D(`M${shift - 1} ${size + 1}l${size + 2} ${-size - 2}`));
  return pen.createPattern(pen.canvas, 'repeat') as CanvasPattern;
}

/** Series are drawn last to first, so that each part of a stack covers the foot of the taller one behind it. */
export function plotData({ shape, series, timesMs, stepMs }: PlotSpec): uPlot.AlignedData {
  const heights = series.map(({ values }, level) =>
    values.map((value, step) => {
      if (shape === 'lines') return value;
      return value ? series.slice(0, level + 1).reduce((sum, below) => sum + (below.values[step] ?? 0), 0) : null;
    }),
  );
  return [timesMs.map((at) => at + stepMs / 2), ...heights.reverse()];
}

/** The steps that have a value while their neighbours have none, which a line alone would not show. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = [...(plot.data[series] ?? [])];
  const has = (step: number): boolean => typeof values[step] === 'number';
  return [...values.keys()].filter((step) => has(step) && !has(step - 1) && !has(step + 1));
}

function seriesStyle(shape: PlotSpec['shape'], paint: Paint, color: string): uPlot.Series {
  if (shape === 'lines') {
    return { stroke: color, width: 1.75, points: { show: false, filter: lonePoints, size: 5, fill: color } };
  }
  return {
    fill: paint === 'estimated' ? hatching(color) : color,
    width: 0,
    points: { show: false },
    paths: uPlot.paths.bars?.({ size: [0.72, 28, 1] }),
  };
}

export function drawPlot(host: HTMLElement, spec: PlotSpec, onPoint: (step: number | undefined) => void): uPlot {
  const axis: uPlot.Axis = { stroke: colour(host, 'muted'), font: AXIS_FONT, ticks: { show: false } };
  const timeLabel = (at: number, everyMs: number): string =>
    everyMs >= DAY_MS || minute(at) === '00:00' ? day(at) : minute(at);
  const options: uPlot.Options = {
    width: host.clientWidth,
    height: HEIGHT_PX,
    ms: 1,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: {
      x: { range: (_, first, last) => [first - spec.stepMs / 2, last + spec.stepMs / 2] },
      y: { range: (_, __, top) => [0, Math.max(2, (top ?? 0) * 1.08)] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 70,
        grid: { show: false },
        values: (_, ticks, __, ___, everyMs) => ticks.map((at) => timeLabel(at, everyMs)),
      },
      {
        ...axis,
        size: 56,
        space: 32,
        incrs: Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat(),
        grid: { stroke: colour(host, 'line'), width: 1 },
        values: (_, ticks) => ticks.map((tick) => (tick ? spec.formatTick(tick) : '0')),
      },
    ],
    series: [{}, ...spec.series.map(({ paint }) => seriesStyle(spec.shape, paint, colour(host, paint))).reverse()],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
  return new uPlot(options, plotData(spec), host);
}
