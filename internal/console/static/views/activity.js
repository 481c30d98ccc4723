// The part of the first page that needs no answer: what works, what waits and what has finished.
// Styles: css/activity.css

import { address } from '../lib/address.js';
import { fill, h } from '../lib/dom.js';
import { cost, dollars, isUnmetered, sentence, tokenCount, tokens, count } from '../lib/format.js';
import { hasFailed, noteSeen } from '../state/activity.js';
import { describeWait, moment, waitLine } from '../text/waits.js';
import { icon } from '../ui/icons.js';
import { STATES, button, dot, threadLink, timeAgo } from '../ui/parts.js';
import { keptRows, linkRow, whenUntouched } from '../ui/rows.js';
import { stateOf, titleView, whereabouts, withoutMarkdown } from './thread-rows.js';

/** @import { Live } from '../net/live.js' */
/** @import { Activity } from '../state/activity.js' */

/** @param {string} since */
function elapsed(since) {
  const minutes = Math.floor((Date.now() - Date.parse(since)) / 60_000);
  if (minutes < 60) return minutes < 1 ? '<1 min' : `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / (24 * 60))} d`;
}

/** @param {Api.TurnTotals} totals */
function spending(totals) {
  if (totals.cost_usd > 0) return dollars(totals.cost_usd) + (totals.cost_complete ? '' : '+');
  return tokens(totals) > 0 ? tokenCount(totals) : '';
}

/** What a thread is doing, or how it ended, in one or two lines. @param {Api.Summary} thread */
function news(thread) {
  const { waiting_for: waits = [], latest_turn: turn, latest_turn_status: status } = thread;
  const state = stateOf(thread);
  if (state === 'failed') return [h('p.why.failure', sentence(turn?.error || 'failed'))];
  if (status !== 'in_progress') {
    const said = thread.preview !== thread.title && withoutMarkdown(thread.preview);
    return [h('p', status === 'completed' ? said || STATES[state] : STATES[state])];
  }
  if (state === 'waiting' || state === 'needs_you') {
    const why = waits.map((wait) => describeWait(wait).why).find(Boolean);
    return [h('p.why', waitLine(waits)), why && h('p.hint', why)];
  }
  const progress = turn?.todos_total && h('span.tag', `${turn.todos_done ?? 0} of ${turn.todos_total}`);
  const step = state === 'stopping' ? 'Stopping' : waitLine(waits) || turn?.step;
  return [h('p', progress || '', turn?.todo || step || 'Thinking', turn?.todo && step && h('span.step', step))];
}

/** @param {Api.Summary} thread */
function describe(thread) {
  const { started_at: start, ended_at: end, tree_totals: totals, schedule_id: schedule } = thread.latest_turn ?? {};
  const [place, spent] = [whereabouts(thread), totals && spending(totals)];
  return {
    href: threadLink(thread.id),
    parts: [
      dot(stateOf(thread)),
      titleView(thread),
      h(
        'div.meta',
        schedule && h('span.wide', icon('calendar'), 'Scheduled'),
        place && h('span.wide', place),
        spent && h('span', spent),
        end ? timeAgo(end) : start && h('span', elapsed(start)),
      ),
      ...news(thread),
    ],
  };
}

/** One of the page's lists, which is hidden while it is empty. @param {string} title */
function group(title) {
  const heading = h('h2.eyebrow', { tabindex: -1 }, title);
  const remark = h('span.hint');
  const header = h('header', heading, remark);
  const list = h('ul.glance.panel');
  const rest = h('p.hint.centered');
  return { element: h('section.group', header, list, rest), header, heading, remark, list, rest };
}

/** @param {string} text @param {string} label @param {string} [show] */
const andMore = (text, label, show) => [`${text} `, h('a', { href: address(['threads'], { show }) }, label)];

/** @param {AbortSignal} until @param {Live<Activity>} live */
export function activityView(until, live) {
  const [working, waiting, ended] = [group('Working'), group('Waiting'), group('Finished')];
  const element = h('div.activity', working.element, waiting.element, ended.element);
  const show = keptRows(linkRow(describe), whenUntouched(until, element));
  let isEndInView = false;

  const noteLook = () => isEndInView && !document.hidden && live.value && noteSeen(live.value.ended);
  const sight = new IntersectionObserver((entries) => {
    isEndInView = entries.at(-1)?.isIntersecting ?? false;
    noteLook();
  });
  sight.observe(ended.list);
  until.addEventListener('abort', () => sight.disconnect());

  function clear() {
    noteSeen(live.value?.ended ?? [], { clear: true });
    document.querySelector('main')?.focus({ preventScroll: true });
    return live.reload();
  }
  ended.header.append(button('Clear', clear, { look: 'quiet small' }));

  /** A thread that needs someone has a card, and no row. @param {Activity} activity */
  function draw({ active, ended: over, since, moreActive, moreEnded }) {
    const atWork = active.filter((thread) => ['in_progress', 'stopping'].includes(stateOf(thread)));
    const parked = active.filter((thread) => stateOf(thread) === 'waiting');
    show([working.list, atWork], [waiting.list, parked], [ended.list, over]);
    ended.remark.textContent = `since ${moment(new Date(since).toISOString())}`;
    for (const [{ rest }, words] of /** @type {const} */ ([
      [working, moreActive && andMore('These began last.', 'All that are at work', 'working')],
      [waiting, moreActive && andMore('These began last.', 'All that are at work', 'working')],
      [ended, moreEnded && andMore('These are the latest, and those that failed.', 'All threads')],
    ])) {
      if (Boolean(words) !== rest.hasChildNodes()) fill(rest, words);
    }
    noteLook();
    return { working: atWork.length, waiting: parked.length };
  }
  return { element, draw, headings: { working: working.heading, waiting: waiting.heading, ended: ended.heading } };
}

/** A figure of the tally, which leads to what it counts. @param {string} label @param {HTMLElement} target */
function figure(label, target) {
  const number = h('strong', '–');
  const caption = h('span', label);
  const go = () => {
    (target.closest('section') ?? target).scrollIntoView();
    target.focus({ preventScroll: true });
  };
  const element = h('button', { type: 'button', 'data-light': true, disabled: true, onclick: go }, number, caption);
  /** @param {string | number} value @param {{more?: boolean, look?: string, words?: string}} [options] */
  function set(value, { more = false, look = '', words = label } = {}) {
    number.textContent = `${value || 0}${more ? '+' : ''}`;
    caption.textContent = words;
    element.disabled = !value;
    element.className = value ? look : '';
  }
  return { element, set };
}

/**
 * The whole page in one line.
 * @param {string} asking is what to call the requests
 * @param {Record<'requests' | 'working' | 'waiting' | 'ended', HTMLElement>} targets
 */
export function tallyView(asking, targets) {
  const requests = figure(asking, targets.requests);
  const [working, waiting] = [figure('Working', targets.working), figure('Waiting', targets.waiting)];
  const ended = figure('Finished', targets.ended);
  const today = h('a', { href: '#/usage' }, h('strong', '–'), h('span', 'Today'));

  /** @param {Activity} activity @param {{working: number, waiting: number}} counts */
  function draw({ moreActive, ended: over, moreEnded, moreFailed, today: totals }, counts) {
    const failed = over.filter(hasFailed).length;
    working.set(counts.working, { more: moreActive, look: 'at-work' });
    waiting.set(counts.waiting, { more: moreActive });
    const words = `${failed}${moreFailed ? '+' : ''} failed`;
    ended.set(over.length, { more: moreEnded, ...(failed > 0 && { look: 'failures', words }) });
    // With no cost to show, tokens say how much was done.
    const inTokens = totals.cost_usd === 0 && (isUnmetered(totals) || !totals.cost_complete);
    const amount = totals.cost_usd >= 100 ? `$${count(totals.cost_usd)}` : dollars(totals.cost_usd);
    const [number, caption] = today.children;
    number.textContent = inTokens ? count(tokens(totals)) : amount + (totals.cost_complete ? '' : '+');
    caption.textContent = inTokens ? 'Tokens' : 'Today';
    today.title = `Today: ${cost(totals)}, ${tokenCount(totals)}`;
  }
  const figures = [requests, working, waiting, ended].map(({ element }) => element);
  return { element: h('nav.tally', { 'aria-label': 'At a glance' }, h('div.panel', figures, today)), requests, draw };
}
