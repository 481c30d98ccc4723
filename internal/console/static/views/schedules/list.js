import { address } from '../../lib/address.js';
import { fill, h, refresh } from '../../lib/dom.js';
import { baseName, dollars, plural, sentence, titleOf } from '../../lib/format.js';
import { change, sender } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { fetchSummaries } from '../../state/summaries.js';
import { moment, timeLeft } from '../../text/waits.js';
import { confirmAction } from '../../ui/dialog.js';
import { icon } from '../../ui/icons.js';
import { liveView } from '../../ui/live.js';
import { toast } from '../../ui/notices.js';
import { currentPage, pager } from '../../ui/pager.js';
import { button, emptyState, pageFrame, pill, threadLink, timeAgo } from '../../ui/parts.js';
import { keptRows } from '../../ui/rows.js';
import { stateOf } from '../thread-rows.js';
import { describeTimes } from './times.js';

/** @import { Page } from '../../net/api.js' */
/** @typedef {Api.Schedule & {latest?: Api.Summary, target?: Api.Summary}} Listed with its threads, if they are there */

/** A schedule has no events of its own. */
const POLL_MS = 10_000;
const NAME_LENGTH = 80;

async function loadSchedules() {
  /** @type {Page<Api.Schedule[]>} */
  const found = await currentPage('schedules');
  const threads = await fetchSummaries(found.value.flatMap((one) => [one.latest_thread_id, one.thread_id]));
  /** @type {Listed[]} */
  const schedules = found.value.map((one) => ({
    ...one,
    latest: threads.get(one.latest_thread_id ?? ''),
    target: threads.get(one.thread_id ?? ''),
  }));
  return { schedules, next: found.next };
}

const newButton = () => h('a.button.primary', { href: '#/schedules/new' }, icon('plus'), 'New schedule');

/** @param {AbortSignal} until */
export function schedulesView(until) {
  const live = new Live(until, loadSchedules, { on: /^(turn\.|thread\.deleted)/, gap: 500, every: POLL_MS });
  const list = h('ul.schedules');
  const pages = pager();
  const show = keptRows((/** @type {Listed} */ first) => scheduleRow(first, () => live.reload()));
  const none = emptyState(
    'calendar',
    'No schedules',
    'A schedule gives an agent the same task again and again: each morning, say, or every hour.',
  );
  const body = liveView(until, live, (found) => {
    show([list, found.schedules]);
    return [found.schedules.length > 0 ? list : none, pages.draw(found)];
  });
  return pageFrame('Schedules', [newButton()], body);
}

/** @param {Listed} schedule @param {() => Promise<void>} reload */
function scheduleRow(schedule, reload) {
  const path = `schedules/${schedule.id}`;
  const send = sender();
  async function run() {
    await send('POST', `${path}/run`).finally(reload);
    toast('Its turn has started.');
  }
  const toggle = button('Pause', () => change('PATCH', path, { paused: !schedule.paused }).finally(reload));
  const remove = () =>
    confirmAction({
      title: 'Delete this schedule?',
      text: `“${nameOf(schedule)}” will not run again. Its threads stay, and a turn that it started goes on.`,
      verb: 'Delete',
      danger: true,
      action: (key) => change('DELETE', path, {}, key),
    }).then(reload);
  const [about, history, ticks] = [h('div.about'), h('span'), h('ol')];
  const details = h('details.ticks-log', h('summary.fold', icon('chevron'), history), ticks);
  const actions = h(
    'div.actions',
    button('Run now', run, { icon: 'play' }),
    toggle,
    h('a.button.quiet.icon-only', { href: address(['schedules', schedule.id]), 'aria-label': 'Edit' }, icon('edit')),
    button('Delete', remove, { icon: 'trash', look: 'quiet', iconOnly: true }),
  );
  const element = h('li.panel', about, details, actions);
  actions.role = 'group';

  /** @param {Listed} fresh */
  function update(fresh) {
    schedule = fresh;
    const label = fresh.paused ? 'Resume' : 'Pause';
    if (toggle.dataset.label !== label) fill(toggle, icon(fresh.paused ? 'retry' : 'pause'), h('span', label));
    toggle.dataset.label = label;
    actions.ariaLabel = nameOf(fresh);
    details.hidden = !fresh.ticks?.length;
    const skips = fresh.skipped_count > 0 ? `, ${fresh.skipped_count.toLocaleString('en')} skipped` : '';
    history.textContent = plural(fresh.started_count, 'run') + skips;
    refresh(about, aboutParts(fresh));
    refresh(ticks, (fresh.ticks ?? []).toReversed().map(tickRow));
  }
  return { element, update };
}

/** @param {Api.Schedule} schedule */
const nameOf = ({ prompt }) => (prompt.length > NAME_LENGTH ? `${prompt.slice(0, NAME_LENGTH)}…` : prompt);

/** @param {Listed} schedule */
function aboutParts(schedule) {
  const { prompt, settings, budget, next_at: next, thread_id: fixed, target } = schedule;
  const facts = [
    describeTimes(schedule),
    settings?.owner || (settings?.workspace && baseName(settings.workspace)),
    settings?.agent || settings?.model,
    settings?.permission_posture === 'full_access' && 'Full access',
    budget?.max_cost_usd && `up to ${dollars(budget.max_cost_usd)} a run`,
  ];
  /** @param {string} name @param {(Node | string | false | undefined)[]} value */
  const fact = (name, ...value) => h('div', h('dt', name), h('dd', value));
  return [
    h('h2', prompt),
    h(
      'div.meta',
      facts.map((text) => (text ? h('span', text) : undefined)),
    ),
    h(
      'dl.facts',
      fact('Next', next ? `${moment(next)}, ${timeLeft(next)}` : h('span.tag', schedule.paused ? 'Paused' : 'Never')),
      fact('Last', ...lastRun(schedule)),
      fixed && fact('In', target ? h('a', { href: threadLink(fixed) }, titleOf(target)) : 'A deleted thread'),
    ),
  ];
}

/** @param {Listed} schedule */
function lastRun({ ticks, latest, latest_turn_id: turn }) {
  const last = ticks?.at(-1);
  if (!last) return ['Not yet'];
  if (last.outcome === 'skipped') return [timeAgo(last.at), h('span.skipped', skipWords(last))];
  if (!latest) return [timeAgo(last.at), h('span.muted', 'Its thread was deleted.')];
  // A thread's status is that of its latest turn, which may be another's.
  return [
    h('a', { href: threadLink(latest.id) }, timeAgo(last.at)),
    latest.latest_turn_id === turn && pill(stateOf(latest)),
  ];
}

/** @param {Api.Tick} tick */
const skipWords = ({ count, reason = '' }) => `Skipped${count > 1 ? ` ${count} times` : ''}. ${sentence(reason)}`;

/** @param {Api.Tick} tick */
function tickRow(tick) {
  const outcome = tick.thread_id
    ? h('a', { href: threadLink(tick.thread_id) }, tick.due_at ? 'Ran' : 'Ran by hand')
    : h('span', skipWords(tick));
  return h('li', h('span.muted', moment(tick.at)), outcome);
}
