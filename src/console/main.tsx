import './jitless.ts';
import { render, type VNode } from 'preact';
import { SessionContext, useSignIn } from './lib/session.ts';
import { applyTheme, savedTheme } from './lib/theme.ts';
import { ConversationProvider } from './pages/playground/conversation.tsx';
import { Shell } from './shell.tsx';
import { SignIn } from './sign-in.tsx';

function Console(): VNode | null {
  const { session, resuming, problem, signIn } = useSignIn();
  if (resuming) return null;
  if (!session) return <SignIn problem={problem} signIn={signIn} />;
  return (
    <SessionContext.Provider value={session}>
      <ConversationProvider>
        <Shell />
      </ConversationProvider>
    </SessionContext.Provider>
  );
}

applyTheme(savedTheme());
render(<Console />, document.getElementById('console') as HTMLElement);
