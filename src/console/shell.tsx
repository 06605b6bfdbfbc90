import type { FunctionComponent, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { sentence } from './lib/format.ts';
import { useSession } from './lib/session.ts';
import { applyTheme, savedTheme, THEMES } from './lib/theme.ts';
import { choice, href, useView, type View } from './lib/view.ts';
import { Keys } from './pages/keys/page.tsx';
import { Overview } from './pages/overview/page.tsx';
import { Playground } from './pages/playground/page.tsx';
import { Providers } from './pages/providers/page.tsx';
import { Requests } from './pages/requests/page.tsx';
import { Usage } from './pages/usage/page.tsx';
import { Button } from './ui/controls.tsx';
import { Brand, Icon } from './ui/icon.tsx';
import { Empty } from './ui/layout.tsx';

const PAGES = {
  overview: Overview,
  requests: Requests,
  usage: Usage,
  providers: Providers,
  keys: Keys,
  playground: Playground,
} satisfies Record<string, FunctionComponent<View>>;

function NoSuchPage(): VNode {
  return (
    <Empty title="There is no such page" note="The link may be cut short, or made for another version of IOP.">
      <a href={href('overview')}>Go to the overview</a>
    </Empty>
  );
}

function ThemeButton(): VNode {
  const [theme, setTheme] = useState(savedTheme);
  const next = THEMES[THEMES.indexOf(theme) + 1] ?? THEMES[0];
  function change(): void {
    applyTheme(next);
    setTheme(next);
  }
  return <Button kind="quiet" icon={theme} label={`Theme: ${theme}. Change to ${next}`} onClick={change} />;
}

export function Shell(): VNode {
  const { canWrite, version, signOut } = useSession();
  const view = useView();
  const page = choice(PAGES, view.page);
  const Content: FunctionComponent<View> = page ? PAGES[page] : NoSuchPage;
  const main = useRef<HTMLElement>(null);

  useEffect(() => {
    document.title = page ? `${sentence(page)} · IOP` : 'IOP';
    scrollTo(0, 0);
  }, [page]);

  return (
    <div class="shell">
      <button type="button" class="button skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <aside class="side">
        <Brand />
        <nav aria-label="Pages">
          {(Object.keys(PAGES) as (keyof typeof PAGES)[]).map((name) => (
            <a key={name} href={href(name)} aria-current={name === page ? 'page' : undefined}>
              <Icon name={name} />
              {sentence(name)}
            </a>
          ))}
        </nav>
        <footer>
          <p>
            {canWrite ? 'Admin' : 'Read-only'}
            <small>IOP {version}</small>
          </p>
          <ThemeButton />
          <Button kind="quiet" icon="leave" label="Sign out" onClick={signOut} />
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        <Content {...view} />
      </main>
    </div>
  );
}
