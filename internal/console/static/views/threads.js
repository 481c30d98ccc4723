import { fill, h, refresh } from '../lib/dom.js';
import { baseName, titleOf } from '../lib/format.js';
import { throttled } from '../lib/signal.js';
import { reloadOn } from '../net/feed.js';
import { inbox, threadWaits } from '../state/inbox.js';
import { LIST_EVENTS, listSummaries } from '../state/summaries.js';
import { icon } from '../ui/icons.js';
import {
  button,
  emptyState,
  errorState,
  loading,
  pageFrame,
  pill,
  segments,
  threadLink,
  timeAgo,
} from '../ui/parts.js';

/** @import { Choice, State } from '../ui/parts.js' */

const PAGE_SIZE = 50;
const MAX_LISTED = 1000;

/** @type {Choice[]} */
const SHELVES = [
  ['false', 'Active'],
  ['true', 'Archived'],
];

/** @param {Api.Summary} thread @returns {State} */
export const stateOf = (thread) => (threadWaits(thread.id) ? 'needs_you' : (thread.latest_turn_status ?? 'new'));

/** The list is as it was left, when one comes back from a thread. */
let query = { search: '', archived_only: false, limit: PAGE_SIZE };

/** @param {AbortSignal} until */
export function threadsView(until) {
  const list = h('ul.thread-list.panel');
  const rest = h('div.centered', { role: 'status' }, loading());
  /** @type {Api.Summary[]} */
  let threads = [];
  let searched = '';
  const draw = () =>
    refresh(
      list,
      threads.map((thread) => threadRow(thread, searched)),
    );

  const reload = throttled(200, async () => {
    const asked = query;
    try {
      const { value, more } = await listSummaries(asked);
      if (asked !== query) return;
      [threads, searched] = [value, asked.search];
      fill(rest, value.length === 0 ? nothingFound() : more && moreButton());
    } catch (error) {
      fill(rest, errorState(error, reload));
    }
    draw();
  });
  /** @param {Partial<typeof query>} change */
  function ask(change) {
    query = { ...query, limit: PAGE_SIZE, ...change };
    return reload();
  }
  const moreButton = () =>
    query.limit < MAX_LISTED
      ? button('Show more', () => ask({ limit: Math.min(2 * query.limit, MAX_LISTED) }))
      : h('p.hint', 'Search to find older threads.');

  const shelf = segments('Which threads', SHELVES, String(query.archived_only), (value) =>
    ask({ archived_only: value === 'true' }),
  );
  const search = searchField((text) => ask({ search: text }));
  inbox.listen(until, draw);
  reloadOn(until, LIST_EVENTS, reload);
  return pageFrame('Threads', [shelf], search, list, rest);
}

/** @param {(text: string) => unknown} find */
function searchField(find) {
  const input = h('input', {
    type: 'search',
    placeholder: 'Search titles and messages',
    'aria-label': 'Search threads',
    maxlength: 500,
    value: query.search,
    'data-focus': true,
  });
  input.addEventListener('input', () => find(input.value.trim()));
  return h('div.search', { role: 'search' }, icon('search'), input);
}

function nothingFound() {
  if (query.search) {
    return emptyState(
      'search',
      'No thread matches',
      `Nothing ${query.archived_only ? 'archived' : 'active'} holds “${query.search}”.`,
    );
  }
  if (query.archived_only) {
    return emptyState('archive', 'Nothing is archived', 'Archive a thread to put it away and keep its history.');
  }
  return emptyState(
    'threads',
    'No threads yet',
    'Give an agent a task. It keeps working when you close this page.',
    h('a.button.primary', { href: '#/new' }, icon('plus'), 'New thread'),
  );
}

/** @param {string} text */
const withoutMarkdown = (text) => text.replace(/\*\*|```\w*|`|\|(?!\S)|(?<!\S)(#+|:?-{3,}:?)(?!\S)/g, '');

/**
 * Marks the searched words, which are text and never a pattern.
 * @param {string} text
 * @param {string} search
 */
function marked(text, search) {
  if (!search) return [text];
  const words = search.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return text.split(new RegExp(`(${words.join('|')})`, 'i')).map((part, i) => (i % 2 ? h('mark', part) : part));
}

/** @param {Api.Summary} thread @param {string} search */
function threadRow(thread, search) {
  const excerpt = thread.match || thread.preview;
  const facts = [baseName(thread.workspace), thread.agent || thread.model].filter(Boolean);
  return h(
    'li',
    h(
      'a',
      { href: threadLink(thread.id) },
      h('strong', marked(titleOf(thread), search)),
      pill(stateOf(thread)),
      h('p', excerpt !== thread.title && marked(withoutMarkdown(excerpt), search)),
      h(
        'div.meta',
        timeAgo(thread.updated_at),
        facts.map((fact) => h('span', fact)),
      ),
    ),
  );
}
