import stringWidth from 'string-width';
import { NOTHING } from './format.ts';
import { paint, printable, type Style } from './output.ts';

export interface Column<Row> {
  title: string;
  cell(row: Row): string | null | undefined;
  style?(row: Row): Style | undefined;
  right?: boolean;
}

interface Cell {
  text: string;
  style?: Style;
  right?: boolean;
}

function printGrid(grid: Cell[][]): void {
  const widths: number[] = [];
  for (const cells of grid) {
    for (const [index, { text }] of cells.entries()) widths[index] = Math.max(widths[index] ?? 0, stringWidth(text));
  }
  for (const cells of grid) {
    const padded = cells.map(({ text, style, right }, index) => {
      const padding = ' '.repeat((widths[index] ?? 0) - stringWidth(text));
      return right ? padding + paint(text, style) : paint(text, style) + padding;
    });
    process.stdout.write(`${padded.join('  ').trimEnd()}\n`);
  }
}

export function printTable<Row>(rows: Row[], columns: Column<Row>[]): void {
  const head = columns.map(({ title, right }): Cell => ({ text: title, style: 'bold', right }));
  const body = rows.map((row) =>
    columns.map(({ cell, style, right }) => ({ text: printable(cell(row) ?? NOTHING), style: style?.(row), right })),
  );
  printGrid([head, ...body]);
}

export type Field = [label: string, value: string | null | undefined];

/** Labelled values, one a line; those with no value are left out. */
export function printFields(fields: Field[]): void {
  const given = fields.filter(([, value]) => value);
  printGrid(given.map(([label, value]) => [{ text: label, style: 'dim' }, { text: printable(value ?? '') }]));
}
