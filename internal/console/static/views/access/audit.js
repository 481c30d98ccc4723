import { setQuery } from '../../lib/address.js';
import { h } from '../../lib/dom.js';
import { titleOf } from '../../lib/format.js';
import { Live } from '../../net/live.js';
import { fetchSummaries } from '../../state/summaries.js';
import { revealed } from '../../text/plain.js';
import { liveView } from '../../ui/live.js';
import { currentPage, pager } from '../../ui/pager.js';
import { button, emptyState, field, threadLink } from '../../ui/parts.js';
import { keptRows } from '../../ui/rows.js';
import { accessFrame, nameInput, ownerLink } from './frame.js';

/** @import { Page } from '../../net/api.js' */
/** @typedef {Api.AuditEntry & {thread?: Api.Summary}} Listed */

const ACTIONS = new Map([
  ['approval.allowed', 'Allowed a call'],
  ['approval.denied', 'Denied a call'],
  ['call.denied', 'Refused a call'],
  ['thread.authority', 'Set what a thread may do'],
  ['turn.authority', 'Set what a turn may do'],
  ['turn.budget', 'Changed a budget'],
  ['thread.imported', 'Imported a thread'],
  ['thread.deleted', 'Deleted a thread'],
  ['schedule.saved', 'Saved a schedule'],
  ['schedule.deleted', 'Deleted a schedule'],
  ['trust.granted', 'Trusted a directory'],
  ['trust.revoked', 'Withdrew trust'],
  ['token.minted', 'Made a token'],
  ['token.revoked', 'Revoked a token'],
  ['login.invited', 'Made a login link'],
  ['login.created', 'Logged in'],
  ['login.revoked', 'Ended a login'],
  ['key.set', 'Set an owner’s key'],
  ['key.removed', 'Removed an owner’s key'],
  ['owner.erased', 'Erased an owner'],
]);

const KINDS = [
  ['', 'Everything'],
  ['approval', 'Any approval'],
  ['token', 'Any change of tokens'],
  ['login', 'Any change of logins'],
];

const stamp = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/** A date's field means that day where the browser is. @param {string} date @param {string} time */
const instant = (date, time) => date && (new Date(`${date}T${time}`).toJSON() ?? date);

/** @param {Record<string, string>} filters */
async function loadEntries({ since, until, ...rest }) {
  const times = { since: instant(since, '00:00'), until: instant(until, '23:59:59.999') };
  /** @type {Page<Api.AuditEntry[]>} */
  const { value, next } = await currentPage('audit', { ...rest, ...times, newest: true });
  const threads = await fetchSummaries(value.map((entry) => entry.thread_id));
  return { entries: value.map((entry) => ({ ...entry, thread: threads.get(entry.thread_id ?? '') })), next };
}

/** The log holds still while it is read, and so is loaded again only when asked. */
export function auditView(/** @type {AbortSignal} */ until, /** @type {{query: URLSearchParams}} */ { query }) {
  const options = [...KINDS, ...ACTIONS].map(([value, label]) => h('option', { value }, label));
  const inputs = {
    action: h('select', options),
    owner: nameInput({}),
    thread_id: nameInput({}),
    since: h('input', { type: 'date' }),
    until: h('input', { type: 'date' }),
  };
  for (const [name, input] of Object.entries(inputs)) input.value = query.get(name) ?? '';
  const chosen = () => Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value.trim()]));
  let filters = chosen();
  const live = new Live(until, () => loadEntries(filters));
  function apply() {
    setQuery((filters = chosen()));
    return live.reload();
  }
  const labels = ['What', 'Owner', 'Thread id', 'From', 'To'];
  const fields = Object.values(inputs).map((input, i) => field(labels[i], input));

  const list = h('ul.records.audit.panel');
  const pages = pager(['Newest', 'Older']);
  const show = keptRows((/** @type {Listed} */ entry) => ({ element: entryRow(entry) }));
  const none = emptyState('log', 'No entries', 'Approvals, changes of authority, tokens and logins are recorded here.');
  return accessFrame(
    'Audit log',
    [button('Refresh', apply, { icon: 'retry', look: 'quiet' })],
    h('div.filters', { role: 'search', onchange: apply }, fields),
    liveView(until, live, (found) => {
      show([list, found.entries]);
      return [found.entries.length > 0 ? list : none, pages.draw(found)];
    }),
  );
}

/** @param {Api.AuditEntry} entry */
function actorOf({ actor: { role, name, owner, login_id }, cause }) {
  const who = role === 'runtime' ? 'holdfast' : name || owner ? `${name || owner} (${role})` : role;
  return who + (login_id ? ' in a browser' : '') + (cause ? `, by ${cause.replace('_', ' ')}` : '');
}

/** @param {Api.AuditEntry} entry */
function subjectOf({ detail = {}, tool, changed, edited }) {
  const { token, provider, description } = detail;
  if (token) return `${token.role} for ${token.name || token.owner || 'staff'}`;
  return (description ?? tool ?? provider ?? changed?.join(', ') ?? '') + (edited ? ' (edited)' : '');
}

/** @param {Listed} listed */
function entryRow({ thread, ...entry }) {
  const { action, at, owner, thread_id: id, erased } = entry;
  const links = [
    owner && ownerLink(owner),
    id && (thread ? h('a', { href: threadLink(id) }, titleOf(thread)) : h('span', 'A deleted thread')),
    erased && h('span', 'Its text was erased.'),
  ];
  const summary = h(
    'summary',
    h('span.what', h('strong', ACTIONS.get(action) ?? action), h('span', revealed(subjectOf(entry)))),
    h(
      'span.meta',
      h('span', stamp.format(new Date(at))),
      h('span', actorOf(entry)),
      owner && h('span', owner),
      thread && h('span', titleOf(thread)),
    ),
  );
  const record = h('pre', revealed(JSON.stringify(entry, null, 2)));
  return h('li', h('details', summary, h('div.meta', links), record));
}
