import type { ComponentChildren, VNode } from 'preact';
import type { Query } from '../lib/use-query.ts';
import { Button } from './controls.tsx';

interface Titled {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, note, actions, children }: Titled): VNode {
  return (
    <>
      <header class="page-head">
        <div>
          <h1>{title}</h1>
          <p>{note}</p>
        </div>
        <div class="row">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, note, actions, children }: Titled): VNode {
  return (
    <section class="card" aria-label={title}>
      <header class="card-head">
        <div>
          <h2>{title}</h2>
          {note && <p>{note}</p>}
        </div>
        {actions}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, note, children }: Titled): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{note}</p>
      {children}
    </div>
  );
}

export function Problem({ text, children }: { text: string | undefined; children?: ComponentChildren }): VNode | null {
  if (!text) return null;
  return (
    <div class="problem" role="alert">
      <span>{text}</span>
      {children}
    </div>
  );
}

/** A query's result, or its loading or failure. */
export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ComponentChildren }): VNode {
  const { data, problem, outdated, reload } = query;
  return (
    <>
      <Problem text={problem && data !== undefined ? `${problem} What is shown may be out of date.` : problem}>
        <Button onClick={reload}>Try again</Button>
      </Problem>
      {data !== undefined && (
        <div class="loaded" aria-busy={outdated}>
          {children(data)}
        </div>
      )}
      {data === undefined && !problem && (
        <div class="skeleton" role="status" aria-label="Loading" aria-busy="true">
          <i />
          <i />
          <i />
        </div>
      )}
    </>
  );
}

/** Labelled values; those that are null or undefined are left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(facts)
        .filter(([, value]) => value !== null && value !== undefined)
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
