// Logs the browser in, and keeps a session for as long as it is.

import { fill } from './lib/dom.js';
import { explain } from './lib/format.js';
import { sleep } from './lib/signal.js';
import { codeOf, currentLogin, logIn, loggedOut } from './net/api.js';
import { startPush } from './net/push.js';
import { LOGIN_LINK } from './router.js';
import { loadMe, me } from './state/me.js';
import { toast } from './ui/notices.js';
import { gateView } from './views/gate.js';

const RETRY_MS = 2000;

/** @param {string} code @returns {Promise<string>} why it failed, if it did */
const redeem = (code) =>
  logIn(code).then(
    () => '',
    (error) => (codeOf(error) === 'unauthorized' ? 'This link has expired or has already been used.' : explain(error)),
  );

/** @param {(until: AbortSignal) => void} enter draws the console, which lasts until the login has ended */
export function startSession(enter) {
  /** @type {{login: string, end: AbortController} | undefined} */
  let session;
  /** Whose data this page has held. @type {string | undefined} */
  let holder;

  async function begin() {
    session?.end.abort();
    const { signal } = (session = { login: currentLogin().id, end: new AbortController() }).end;
    while (!(await loadMe()) && !signal.aborted) await sleep(RETRY_MS);
    if (signal.aborted) return;
    const token = me().token_id ?? '';
    if ((holder ??= token) !== token) return location.reload();
    enter(signal);
    startPush(signal);
  }

  /** @param {string} problem */
  function leave(problem) {
    session?.end.abort();
    session = undefined;
    document.title = 'Log in · holdfast';
    const paste = async (/** @type {string} */ code) => (await redeem(code)) || (await begin(), '');
    fill(document.body, gateView(problem, paste));
  }

  async function start() {
    const code = LOGIN_LINK.exec(location.hash)?.[1];
    if (code !== undefined) history.replaceState(null, '', '#/inbox');
    const problem = code === undefined ? '' : await redeem(code);
    if (!currentLogin().key) return leave(problem);
    await begin();
    if (problem && session) toast(`${problem} You are still logged in.`, { failed: true });
  }

  loggedOut.listen(new AbortController().signal, (problem) => session && leave(problem));
  addEventListener('hashchange', () => LOGIN_LINK.test(location.hash) && start());
  // A link that is opened in another tab lets this one in too.
  addEventListener('storage', () => currentLogin().key && currentLogin().id !== session?.login && begin());
  start();
}
