import { setQuery } from '../lib/address.js';
import { fill, h } from '../lib/dom.js';
import { Live } from '../net/live.js';
import { inbox } from '../state/inbox.js';
import { may } from '../state/me.js';
import { LIST_EVENTS, listSummaries } from '../state/summaries.js';
import { icon } from '../ui/icons.js';
import { liveView } from '../ui/live.js';
import { button, emptyState, pageFrame, segments } from '../ui/parts.js';
import { keptRows, linkRow, narrowedTo, whenUntouched } from '../ui/rows.js';
import { describeThread } from './thread-rows.js';

/** @import { Query } from '../net/api.js' */
/** @import { Choice } from '../ui/parts.js' */
/** @typedef {{q: string, show: string, owner: string, limit: string}} Asked */

const PAGE_SIZE = 50;
const MAX_LISTED = 1000;

/** @type {[name: string, label: string, filter: Query, none: string][]} */
const SHELVES = [
  ['', 'All', {}, ''],
  ['working', 'At work', { latest_turn_status: 'in_progress' }, 'No thread is at work'],
  ['failed', 'Failed', { latest_turn_status: 'failed', with_turn: true }, 'No thread’s last turn has failed'],
  ['archived', 'Archived', { archived_only: true }, 'Nothing is archived'],
];

/** @param {Asked} asked */
const shelfOf = ({ show }) => SHELVES.find(([name]) => name === show) ?? SHELVES[0];

/** @param {Asked} asked */
const limitOf = ({ limit }) => Math.min(Math.max(parseInt(limit, 10) || 0, PAGE_SIZE), MAX_LISTED);

/** @param {Asked} asked */
async function find(asked) {
  const { q: search, owner } = asked;
  const query = { ...shelfOf(asked)[2], search, ...(owner && { owner }), limit: limitOf(asked) };
  return { asked, ...(await listSummaries(query)) };
}

/** @param {AbortSignal} until @param {{query: URLSearchParams}} params */
export function threadsView(until, { query }) {
  /** @type {Asked} */
  let asked = { q: '', show: '', owner: '', limit: '', ...Object.fromEntries(query) };
  const live = new Live(until, () => find(asked), { on: LIST_EVENTS, gap: 300 });
  /** @param {Partial<Asked>} change */
  function ask(change) {
    asked = { ...asked, limit: '', ...change };
    setQuery(asked);
    return live.reload();
  }

  const list = h('ul.thread-list.panel');
  const rest = h('div.centered', { role: 'status' });
  const body = h(
    'div.finder',
    searchField(asked.q, (q) => ask({ q })),
  );
  const row = linkRow((/** @type {Api.Summary} */ thread) => describeThread(thread, live.value?.asked.q));
  const show = keptRows(row, whenUntouched(until, body));
  const more = button('Show more', () => ask({ limit: String(2 * limitOf(asked)) }));
  const found = liveView(until, live, (answer) => {
    const ending = limitOf(answer.asked) < MAX_LISTED ? more : h('p.hint', 'Search to find older threads.');
    show([list, answer.value]);
    if (answer.value.length === 0) fill(rest, nothingFound(answer.asked));
    else if (!answer.more || !ending.isConnected) fill(rest, answer.more && ending);
    return [list, rest];
  });
  inbox.listen(until, () => live.value && show([list, live.value.value]));

  const shelves = SHELVES.map(([name, label]) => /** @type {Choice} */ ([name, label]));
  const shelf = segments('Which threads', shelves, shelfOf(asked)[0], (name) => ask({ show: name }));
  if (asked.owner) body.append(narrowedTo(['Only ', h('strong', asked.owner)], 'Show everyone’s', '#/threads'));
  body.append(found);
  return pageFrame('Threads', [shelf], body);
}

/** @param {string} value @param {(text: string) => unknown} search */
function searchField(value, search) {
  const input = h('input', {
    type: 'search',
    placeholder: 'Search titles and messages',
    'aria-label': 'Search threads',
    maxlength: 500,
    value,
    'data-focus': true,
  });
  input.addEventListener('input', () => search(input.value.trim()));
  return h('div.search', { role: 'search' }, icon('search'), input);
}

/** @param {Asked} asked */
function nothingFound(asked) {
  const [name, label, , none] = shelfOf(asked);
  if (asked.q) {
    const where = name ? `under “${label}”` : 'outside the archive';
    return emptyState('search', 'No thread matches', `Nothing ${where} holds “${asked.q}”.`);
  }
  if (name === 'archived') return emptyState('archive', none, 'Archive a thread to put it away and keep its history.');
  if (none) return emptyState('threads', none, '');
  if (asked.owner || !may('create')) return emptyState('threads', 'No threads yet', '');
  return emptyState(
    'threads',
    'No threads yet',
    'Give an agent a task. It keeps working when you close this page.',
    h('a.button.primary', { href: '#/new' }, icon('plus'), 'New thread'),
  );
}
