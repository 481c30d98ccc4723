// Logs the browser in, and shows the view that the URL's fragment names.

import { fill } from './lib/dom.js';
import { explain } from './lib/format.js';
import { forgetOldDrafts } from './lib/saved.js';
import { codeOf, currentLogin, logIn, loggedOut } from './net/api.js';
import { startFeed } from './net/feed.js';
import { LOGIN_LINK, startRouter } from './router.js';
import { startInbox } from './state/inbox.js';
import { forgetChangedSummaries } from './state/summaries.js';
import { toast } from './ui/notices.js';
import { refreshTimes } from './ui/parts.js';
import { gateView } from './views/gate.js';
import { applyTheme } from './views/settings.js';
import { shellView } from './views/shell.js';

/** Lasts while the browser is logged in. @type {AbortController | undefined} */
let session;

function enter() {
  session?.abort();
  const { signal } = (session = new AbortController());
  const shell = shellView(signal);
  fill(document.body, shell.element);
  startFeed(signal);
  forgetChangedSummaries(signal);
  startInbox(signal);
  startRouter(signal, shell.show);
}

/** @param {string} problem */
function leave(problem) {
  session?.abort();
  session = undefined;
  document.title = 'Log in · holdfast';
  fill(document.body, gateView(problem));
}

async function start() {
  const code = LOGIN_LINK.exec(location.hash)?.[1];
  let problem = '';
  if (code !== undefined) {
    history.replaceState(null, '', '#/inbox');
    await logIn(code).catch((error) => {
      problem = codeOf(error) === 'unauthorized' ? 'This link has expired or has already been used.' : explain(error);
    });
  }
  if (!currentLogin().key) return leave(problem);
  enter();
  if (problem) toast(`${problem} You are still logged in.`, { failed: true });
}

applyTheme();
forgetOldDrafts();
setInterval(refreshTimes, 30_000);
loggedOut.listen(new AbortController().signal, (problem) => session && leave(problem));
addEventListener('hashchange', () => LOGIN_LINK.test(location.hash) && start());
// A link that is opened in another tab lets this one in too.
addEventListener('storage', () => !session && currentLogin().key && enter());
start();
