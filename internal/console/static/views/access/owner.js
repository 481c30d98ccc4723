// One owner: how they stand against their limits, their threads, and their erasure.

import { address, pageTitle } from '../../lib/address.js';
import { h, refresh } from '../../lib/dom.js';
import { cost, count, dollars, plural, tokenCount } from '../../lib/format.js';
import { change, get } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { LIST_EVENTS, listSummaries } from '../../state/summaries.js';
import { moment } from '../../text/waits.js';
import { confirmAction } from '../../ui/dialog.js';
import { icon } from '../../ui/icons.js';
import { liveView } from '../../ui/live.js';
import { toast } from '../../ui/notices.js';
import { button, field, section } from '../../ui/parts.js';
import { keptRows, linkRow, whenUntouched } from '../../ui/rows.js';
import { sized, tile } from '../charts.js';
import { describeThread } from '../thread-rows.js';
import { POLL_MS, accessFrame, nameInput } from './frame.js';
import { usageSince } from './owners.js';

const LATEST_THREADS = 5;

/** @param {string} owner */
const pathOf = (owner) => `owners/${encodeURIComponent(owner)}`;

/** @param {string} owner */
async function loadOwner(owner) {
  /** @type {[Api.Standing, Api.OwnerKey[], Api.Usage, {value: Api.Summary[]}]} */
  const [standing, keys, usage, threads] = await Promise.all([
    get(pathOf(owner)),
    get(`${pathOf(owner)}/keys`),
    get('usage', { owner, since: usageSince() }),
    listSummaries({ owner, include_archived: true, limit: LATEST_THREADS }),
  ]);
  return { standing, keys, used: usage.totals, threads: threads.value };
}

/** @param {AbortSignal} until @param {{id: string}} params */
export function ownerView(until, { id: owner }) {
  pageTitle.set(owner);
  const live = new Live(until, () => loadOwner(owner), { on: LIST_EVENTS, gap: 2000, every: POLL_MS });
  const standing = h('div.usage');
  const list = h('ul.thread-list.panel');
  const none = h('p.muted', 'This owner has no threads.');
  const show = keptRows(linkRow(describeThread), whenUntouched(until, list));
  const links = [
    ['threads', 'Threads'],
    ['usage', 'Usage'],
    ['tokens', 'Tokens'],
    ['audit', 'Audit log'],
  ].map(([path, label]) => h('a.button', { href: address([path], { owner }) }, label));
  const parts = [standing, section('Latest threads', list, none), h('div.actions.leads', links)];
  const body = liveView(until, live, (found) => {
    refresh(standing, standingParts(found));
    show([list, found.threads]);
    none.hidden = found.threads.length > 0;
    return parts;
  });
  const erasure = h(
    'div.panel.erasure',
    h('div', h('strong', 'Erase this owner'), h('p.hint', 'Stops and removes all that is theirs, for good.')),
    button('Erase…', () => confirmErasure(owner), { icon: 'trash' }),
  );
  return accessFrame(owner, [], body, erasure);
}

/** @param {number} used @param {number} [most] */
const gauge = (used, most) => (most ? h('span.gauge', used > 0 && sized('bar', used / most)) : undefined);

/** @param {Awaited<ReturnType<typeof loadOwner>>} owner */
function standingParts({ standing, keys, used }) {
  const { limits, spent_usd: spent, spent_tokens: counted, running_turns: running, resets_at: resets } = standing;
  const { max_cost_usd: maxCost, max_tokens: maxTokens, max_running_turns: places, period } = limits;
  const now = period === 'day' ? 'today' : `this ${period}`;
  const ownKeys = keys.map(({ provider, readable }) => (readable ? provider : `${provider} (cannot be decrypted)`));
  const reached = `A limit is reached, so new turns are refused until ${moment(resets)}.`;
  const about =
    `The config’s profile “${standing.profile}” sets these limits, and ` +
    `${plural(limits.max_requests_per_minute, 'request')} a minute. The count begins anew ${moment(resets)}.`;
  return [
    ...(standing.reached ? [h('p.callout', icon('alert'), reached)] : []),
    h(
      'dl.tiles',
      tile(`Cost ${now}`, dollars(spent), maxCost ? `of ${dollars(maxCost)}` : 'no limit', gauge(spent, maxCost)),
      tile(
        `Tokens ${now}`,
        count(counted),
        maxTokens ? `of ${count(maxTokens)}` : 'no limit',
        gauge(counted, maxTokens),
      ),
      tile('Running', String(running), `of ${places}, ${standing.waiting_turns} in line`, gauge(running, places)),
      tile('30 days', used.cost_usd > 0 || used.model_calls === 0 ? dollars(used.cost_usd) : '–', usageRemark(used)),
    ),
    h('p.hint', about, keys.length > 0 && ` Calls on their own keys do not count: ${ownKeys.join(', ')}.`),
  ];
}

/** @param {Api.Totals} used */
function usageRemark(used) {
  if (used.model_calls === 0 || (used.cost_usd > 0 && used.cost_complete)) return tokenCount(used);
  return `${used.cost_usd > 0 ? '+ unknown' : cost(used)}, ${tokenCount(used)}`;
}

/** @param {string} owner */
function confirmErasure(owner) {
  const typed = nameInput({ required: true });
  return confirmAction({
    title: `Erase ${owner}?`,
    text:
      'This revokes their tokens, stops their turns and jobs, and removes their threads, schedules, uploads, keys ' +
      'and workspace. It cannot be undone. Usage totals and the audit log’s entries stay, without their text.',
    fields: [field('Type the owner’s id to confirm', typed)],
    verb: 'Erase for good',
    danger: true,
    async action(key) {
      if (typed.value.trim() !== owner.trim()) throw new Error('that is not this owner’s id, so nothing was erased');
      await change('DELETE', pathOf(owner), {}, key);
      toast(`All that was ${owner}’s is erased.`);
      if (typed.isConnected) location.hash = '#/owners';
    },
  });
}
