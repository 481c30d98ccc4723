// The review of what a thread has changed. It learns of later changes at once, and shows them when the reader asks.
// Styles: css/review.css

import { address } from '../../lib/address.js';
import { fill, h, refresh } from '../../lib/dom.js';
import { plural } from '../../lib/format.js';
import { Conversation } from '../../state/conversation.js';
import { may } from '../../state/me.js';
import { threadLive } from '../../state/thread-live.js';
import { revealed } from '../../text/plain.js';
import { icon } from '../../ui/icons.js';
import { liveView } from '../../ui/live.js';
import { announce } from '../../ui/notices.js';
import { button, emptyState } from '../../ui/parts.js';
import { WORKTREE, threadFrame } from '../thread/frame.js';
import { changingTurns } from '../thread/turn-changes.js';
import { Comments } from './comments.js';
import { totals } from './file.js';
import { fileList } from './list.js';
import { turnsLoader, worktreeLoader } from './load.js';
import { worktreeView } from './worktree.js';

/** @import { Changes } from './load.js' */

/** An edit of the user's own in a worktree is no event. */
const WORKTREE_POLL_MS = 15_000;

/** @param {Conversation} conversation @param {string} turn */
const liveChanges = (conversation, turn) =>
  turn === WORKTREE
    ? threadLive(conversation, worktreeLoader(conversation.path), { gap: 2000, every: WORKTREE_POLL_MS })
    : threadLive(conversation, turnsLoader(conversation.path, turn), { gap: 2000 });

/**
 * A worktree's paths start at its top. Returns that, if the workspace lies below it.
 * @param {Conversation} conversation
 * @param {string} turn
 */
const rootOf = ({ thread }, turn) =>
  turn === WORKTREE && thread?.checkout && thread.checkout.path !== thread.workspace ? `${thread.checkout.path}/` : '';

/** Counts the files that differ. @param {Changes} a @param {Changes} b */
function differing(a, b) {
  const only = (/** @type {Changes} */ one, /** @type {Changes} */ other) => {
    const sources = new Set(other.files.map((file) => file.source));
    return one.files.filter((file) => !sources.has(file.source)).map((file) => file.path);
  };
  return new Set([...only(a, b), ...only(b, a)]).size;
}

/** @param {Changes} changes */
const factsOf = ({ warnings, work, isGone }) => JSON.stringify([warnings, work?.state, work?.unmerged, isGone]);

/** @param {AbortSignal} until @param {{id: string, turn: string}} params */
export function changesView(until, { id, turn }) {
  const conversation = new Conversation(id, until);
  return threadFrame(until, conversation, 'Changes', () => {
    const comments = may('prompt') ? new Comments(id, () => rootOf(conversation, turn)) : undefined;
    const picker = scopePicker(until, conversation, turn);
    const review = reviewView(until, conversation, turn, comments);
    const main = h('div.thread-main.review', h('div.review-bar', picker.element, review.tools), review.element);
    if (comments) main.append(sendBar(until, conversation, comments));
    function draw() {
      picker.draw();
      review.draw();
    }
    return { elements: [main, review.index], draw };
  });
}

/** @param {AbortSignal} until @param {Conversation} conversation @param {string} turn @param {Comments} [comments] */
function reviewView(until, conversation, turn, comments) {
  const live = liveChanges(conversation, turn);
  /** @param {string} path */
  const isLinked = (path) => !path.startsWith('/') && !rootOf(conversation, turn);
  const files = fileList(until, conversation.id, comments, isLinked);
  const [sum, warnings, none] = [h('div.review-sum'), h('div.warnings'), h('div')];
  const worktree = worktreeView(conversation, async (isDone) => {
    await live.reload();
    // A merge that fails has still made its commit, which changes no file.
    if (live.value && shown && (isDone || differing(shown, live.value) === 0)) show(live.value);
  });
  const newer = button('', () => live.value && catchUp(live.value), { look: 'primary newer' });
  /** @type {Changes | undefined} */
  let shown;

  /** @param {Changes} changes */
  function show(changes) {
    const restore = files.hold(scroller);
    shown = changes;
    newer.hidden = true;
    fill(sum, changes.files.length > 0 && totals(changes.files));
    fill(
      warnings,
      changes.warnings.map((text) => h('p.callout', icon('alert'), h('span', revealed(text)))),
    );
    fill(none, changes.files.length === 0 && nothingView(conversation.id, changes, turn));
    worktree.show(changes);
    files.show(changes.files);
    restore();
  }
  /** @param {Changes} changes */
  function catchUp(changes) {
    show(changes);
    scroller.focus({ preventScroll: true });
  }
  /** @param {Changes} changes */
  function offer(changes) {
    if (!shown?.files.length) return show(changes);
    const n = differing(shown, changes);
    const news = n > 0 ? `${plural(n, 'file')} changed` : factsOf(shown) !== factsOf(changes) ? 'More has changed' : '';
    if (news && newer.hidden) announce(`${news} since this was shown`);
    newer.hidden = !news;
    if (!newer.textContent?.startsWith(news)) fill(newer, icon('retry'), `${news} · Show`);
  }
  const parts = [...worktree.elements, warnings, ...files.elements, none];
  const scroller = h('div.thread-page', { tabindex: 0, role: 'region', 'aria-label': 'Changes' });
  newer.hidden = true;
  scroller.append(
    h(
      'div.thread-column',
      liveView(until, live, (changes) => (offer(changes), parts)),
    ),
  );
  const index = h('nav.review-index', { 'aria-label': 'Changed files' }, files.index);
  return {
    element: h('div.review-pane', newer, scroller),
    tools: [sum, foldButton(files.unfold)],
    index,
    draw: worktree.draw,
  };
}

/** @param {(open: boolean) => void} unfold */
function foldButton(unfold) {
  const element = button('Fold all files', toggle, { icon: 'compact', look: 'quiet', iconOnly: true });
  function toggle() {
    unfold(element.ariaPressed === 'true');
    element.ariaPressed = String(element.ariaPressed !== 'true');
  }
  element.ariaPressed = 'false';
  return element;
}

/** @param {string} id @param {Changes} changes @param {string} turn */
function nothingView(id, { isGone, warnings }, turn) {
  const all = turn && h('a.button', { href: address(['threads', id, 'changes']) }, 'What all turns changed');
  if (isGone) return emptyState('fork', 'There is no worktree', 'It has been removed, or is on another machine.', all);
  if (turn === WORKTREE) return emptyState('check', 'Nothing to merge', 'Your checkout has all of these files.', all);
  const title = warnings.length > 0 ? 'No changes are recorded' : 'No changes';
  return emptyState('edit', title, 'Files that git ignores are not recorded.', all);
}

/** @param {AbortSignal} until @param {Conversation} conversation @param {string} turn */
function scopePicker(until, conversation, turn) {
  const turns = changingTurns(until, conversation.id);
  const element = h('select', { 'aria-label': 'Show the changes of' });
  element.addEventListener('change', () => {
    location.hash = address(['threads', conversation.id, 'changes', element.value]);
  });
  function draw() {
    const choices = new Map(conversation.thread?.checkout && may('change') ? [[WORKTREE, 'The worktree']] : []);
    choices.set('', 'All turns');
    for (const { id, input_summary: prompt } of turns.value ?? []) choices.set(id, `Turn: ${prompt.slice(0, 80)}`);
    if (!choices.has(turn)) choices.set(turn, turn === WORKTREE ? 'Worktree' : 'One turn');
    refresh(
      element,
      [...choices].map(([value, label]) => h('option', { value }, label)),
    );
    element.value = turn;
  }
  turns.watch(until, draw);
  return { element, draw };
}

/** @param {AbortSignal} until @param {Conversation} conversation @param {Comments} comments */
function sendBar(until, conversation, comments) {
  const how = matchMedia('(pointer: coarse)').matches ? 'Tap a line' : 'Click a line, or press Enter on it,';
  const hint = h('p.hint');
  const send = button('Send…', () => comments.send(Boolean(conversation.activeTurn)), {
    icon: 'send',
    look: 'primary',
  });
  comments.changes.watch(until, () => {
    const { length } = comments.written;
    hint.textContent = length > 0 ? `${plural(length, 'comment')}, not sent yet` : `${how} to comment.`;
    send.disabled = length === 0;
  });
  return h('div.send-bar', hint, send);
}
