import { useLayoutEffect, useState } from 'preact/hooks';

export type Params = Record<string, string | undefined>;

/** What is on screen, as the URL's hash spells it: `#/requests/req_1?model=qwen`. */
export interface View {
  page: string;
  item: string | undefined;
  params: Params;
}

export function href(path: string, params: Params = {}): string {
  const query = new URLSearchParams(Object.entries(params).filter((entry): entry is [string, string] => !!entry[1]));
  return `#/${path}${query.size ? `?${query}` : ''}`;
}

export function go(path: string, params?: Params): void {
  location.hash = href(path, params);
}

function currentView(): View {
  const [, page, item, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page: page || 'overview', item: item || undefined, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function useView(): View {
  const [view, setView] = useState(currentView);
  useLayoutEffect(() => {
    const follow = (): void => setView(currentView());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return view;
}

/** `value` if it is one of the choices' keys: a hash is typed and pasted by people. */
export function choice<Key extends string>(choices: Record<Key, unknown>, value: string | undefined): Key | undefined {
  return value !== undefined && Object.hasOwn(choices, value) ? (value as Key) : undefined;
}
