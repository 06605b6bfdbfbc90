import type { VNode } from 'preact';

const PATHS = {
  overview: 'M4 16v-5M8 16V4M12 16V8M16 16v-3',
  requests: 'M3 6.5h13l-3-3M17 13.5H4l3 3',
  usage: 'M10 3a7 7 0 1 0 7 7h-7zM13 3.5A6 6 0 0 1 16.5 7H13z',
  providers: 'M3.5 3.5h13v5h-13zM3.5 11.5h13v5h-13zM6.5 6h.01M6.5 14h.01',
  keys: 'M9.5 10.5 16.5 3.5M14 6l2.5 2.5M10.5 13a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0',
  playground: 'M3.5 4h13v9.5H9.5L6 16.5v-3H3.5z',
  system: 'M3 4h14v9H3zM7 16.5h6M10 13v3.5',
  light:
    'M13 10a3 3 0 1 1-6 0 3 3 0 0 1 6 0M10 2.5V4M10 16v1.5M2.5 10H4M16 10h1.5M4.7 4.7l1 1M14.3 14.3l1 1M4.7 15.3l1-1M14.3 5.7l1-1',
  dark: 'M16.5 11.5a6.7 6.7 0 1 1-8-8 5.7 5.7 0 0 0 8 8',
  leave: 'M8 16.5H4v-13h4M8.5 10H17l-3-3M17 10l-3 3',
  close: 'M5 5l10 10M15 5 5 15',
  plus: 'M10 4.5v11M4.5 10h11',
  download: 'M10 3.5v9L6.5 9M10 12.5 13.5 9M4 16.5h12',
  copy: 'M7.5 7.5h9v9h-9zM4.5 12.5h-1v-9h9v1',
  check: 'M4.5 10.5l3.5 3.5 7.5-8',
  send: 'M10 16V4L5 9M10 4l5 5',
  stop: 'M5.5 5.5h9v9h-9z',
  filter: 'M3.5 5.5h13M6 10h8M8.5 14.5h3',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Brand(): VNode {
  return (
    <span class="brand">
      <img src="/console/icon.svg" alt="" width="26" height="26" />
      IOP
    </span>
  );
}
