import type { ComponentChildren, TargetedMouseEvent, VNode } from 'preact';

export interface Column<Row> {
  label: string;
  cell: (row: Row) => ComponentChildren;
  /** `number` aligns right, `actions` has no visible heading, `fill` takes the spare width, and `prose` wraps. */
  kind?: 'number' | 'actions' | 'fill' | 'prose';
  /** Left out where the screen is narrow. */
  minor?: boolean;
  /** Makes the heading a button. */
  sort?: { active: boolean; apply: () => void };
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  rowKey: (row: Row, index: number) => string | number;
  total?: Row;
}

/** Lets a pointer use the whole row as the row's own link, which is what the keyboard reaches. */
function followRowLink({ target, currentTarget }: TargetedMouseEvent<HTMLElement>): void {
  if ((target as Element).closest('a, button') || getSelection()?.toString()) return;
  currentTarget.querySelector<HTMLElement>('a.row-link')?.click();
}

export function Table<Row>({ label, columns, rows, rowKey, total }: TableProps<Row>): VNode {
  const classOf = ({ kind, minor }: Column<Row>): string => `${kind ?? ''} ${minor ? 'minor' : ''}`;
  const cells = (row: Row): VNode[] =>
    columns.map((column) => (
      <td key={column.label} class={classOf(column)} data-label={column.label}>
        {column.cell(row)}
      </td>
    ));
  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                key={column.label}
                scope="col"
                class={classOf(column)}
                aria-sort={column.sort?.active ? 'descending' : undefined}
              >
                {column.sort ? (
                  <button type="button" onClick={column.sort.apply}>
                    {column.label}
                  </button>
                ) : (
                  <span>{column.label}</span>
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={rowKey(row, index)} onClick={followRowLink}>
              {cells(row)}
            </tr>
          ))}
        </tbody>
        {total && (
          <tfoot>
            <tr>{cells(total)}</tr>
          </tfoot>
        )}
      </table>
    </div>
  );
}

/** A cell's value, with a quieter line under it. */
export function TwoLines({ under, children }: { under: ComponentChildren; children: ComponentChildren }): VNode {
  return (
    <div class="two-lines">
      <div>{children}</div>
      {under && <small>{under}</small>}
    </div>
  );
}
