// Once the browser is logged in, shows the view that the URL's fragment names.

import { fill } from './lib/dom.js';
import { forgetOldDrafts } from './lib/saved.js';
import { startFeed } from './net/feed.js';
import { startRouter } from './router.js';
import { startSession } from './session.js';
import { startInbox } from './state/inbox.js';
import { forgetChangedSummaries } from './state/summaries.js';
import { refreshTimes } from './ui/parts.js';
import { applyTheme } from './ui/theme.js';
import { shellView } from './views/shell.js';

/** @param {AbortSignal} until */
function enter(until) {
  const shell = shellView(until);
  fill(document.body, shell.element);
  startFeed(until);
  forgetChangedSummaries(until);
  startInbox(until);
  startRouter(until, shell.show);
}

applyTheme();
forgetOldDrafts();
setInterval(refreshTimes, 30_000);
startSession(enter);
