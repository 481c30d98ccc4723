// Styles: css/timeline.css

import { currentAddress } from '../../lib/address.js';
import { arrange, h } from '../../lib/dom.js';
import { limitsOf, needsPerson } from '../../state/inbox.js';
import { button, dot, emptyState, threadLink } from '../../ui/parts.js';
import { requestList } from '../requests/list.js';
import { rowView } from './rows.js';
import { reach, showMatch } from './seek.js';
import { waitsView } from './waits.js';

/** @import { Conversation } from '../../state/conversation.js' */
/** @import { RowView } from './rows.js' */

/** Within this many pixels of the end, the reader is following it. */
const NEAR_END = 60;

/** @param {AbortSignal} until @param {Conversation} conversation */
export function timelineView(until, conversation) {
  const earlier = button('Show earlier', () => conversation.loadEarlier(), { look: 'small earlier' });
  const empty = emptyState(
    'threads',
    'A fresh thread',
    'Say what you want done. The agent keeps working when you close this page.',
  );
  const rows = h('div.rows');
  const requests = requestList({ within: conversation.id });
  const waits = waitsView(until);
  const working = h('div.working', { 'aria-hidden': 'true' });
  const column = h('div.column', earlier, empty, rows, working, waits.element, requests.element);
  const scroller = h('div.scroller', { tabindex: 0, role: 'region', 'aria-label': 'Conversation' }, column);
  const end = followEnd(until, scroller, column);
  /** @type {Map<string, RowView & {row?: object}>} */
  const views = new Map();

  const { query } = currentAddress();
  let sought = query.get('item');
  let isSeeking = false;

  /** The rows are drawn once, however many loads it takes. @param {string} item */
  async function seek(item) {
    [sought, isSeeking] = [null, true];
    const isFound = await reach(until, conversation, item);
    isSeeking = false;
    if (isFound) end.leave();
    draw();
    const row = isFound && views.get(item)?.element;
    if (row) showMatch(scroller, row, query.get('q') ?? '');
  }

  function draw() {
    if (sought && conversation.thread) seek(sought);
    if (isSeeking) return;
    if (end.isFollowing()) conversation.trim();
    for (const id of views.keys()) if (!conversation.rows.has(id)) views.delete(id);
    const elements = [...conversation.rows].map(([id, row]) => {
      const view = views.get(id) ?? { ...rowView(conversation.id, row), row: undefined };
      if (view.row !== row) view.update(row);
      views.set(id, Object.assign(view, { row }));
      return view.element;
    });
    end.holding(elements[0] !== rows.firstElementChild ? rows.firstElementChild : null, () => {
      earlier.hidden = !conversation.hasEarlier;
      empty.hidden = elements.length > 0 || conversation.turns.size > 0;
      arrange(rows, elements);
    });
    const limits = limitsOf(conversation.id);
    markAsking(rows, [...conversation.requests.values(), ...limits].filter(needsPerson));
    waits.draw(conversation.activeTurn, new Set([...limits.map(({ id }) => id), ...conversation.requests.keys()]));
    requests.update([...conversation.requests.values(), ...limits]);
  }
  return { element: h('div.timeline', scroller, end.button), draw, showEnd: end.show };
}

/** A child agent's item says only that it has not ended. @param {Element} rows @param {Api.Request[]} requests */
function markAsking(rows, requests) {
  const asking = new Set(requests.map(({ thread_id: id }) => threadLink(id)));
  for (const mark of rows.querySelectorAll('[data-status=in_progress] > .child > .dot')) {
    const state = asking.has(mark.parentElement?.getAttribute('href') ?? '') ? 'needs_you' : 'in_progress';
    if (!mark.classList.contains(state)) mark.replaceWith(dot(state));
  }
}

/**
 * Keeps the end in view as the content grows, until the reader scrolls up or unfolds something.
 * @param {AbortSignal} until
 * @param {HTMLElement} scroller
 * @param {HTMLElement} content
 */
function followEnd(until, scroller, content) {
  let following = true;
  let lastTop = 0;
  const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
  const jump = button('Go to the end', show, { icon: 'down', look: 'jump', iconOnly: true });

  function show() {
    following = true;
    jump.hidden = true;
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }
  function noteScroll() {
    following = isAtEnd() || (following && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
    jump.hidden = following;
  }
  scroller.addEventListener('scroll', noteScroll, { passive: true });
  scroller.addEventListener('click', ({ target }) => {
    if (target instanceof Element && target.closest('summary, .diff-more, .earlier')) following = false;
  });
  const sizes = new ResizeObserver(() => (following ? show() : noteScroll()));
  sizes.observe(content);
  sizes.observe(scroller);
  until.addEventListener('abort', () => sizes.disconnect());

  /**
   * Makes a change above anchor without moving it on the screen.
   * @param {Element | null} anchor
   * @param {() => void} change
   */
  function holding(anchor, change) {
    if (following || !anchor) return change();
    const { top } = anchor.getBoundingClientRect();
    change();
    if (anchor.isConnected) scroller.scrollTop += anchor.getBoundingClientRect().top - top;
  }
  const leave = () => (following = false);
  return { button: jump, show, leave, holding, isFollowing: () => following };
}
