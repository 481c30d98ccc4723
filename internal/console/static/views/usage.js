import { address } from '../lib/address.js';
import { h, refresh } from '../lib/dom.js';
import { cost, count, dollars, isUnmetered, plural, titleOf, tokenCount, tokens } from '../lib/format.js';
import { load, save } from '../lib/saved.js';
import { throttled } from '../lib/signal.js';
import { get } from '../net/api.js';
import { feed } from '../net/feed.js';
import { Live } from '../net/live.js';
import { may, me } from '../state/me.js';
import { fetchSummaries } from '../state/summaries.js';
import { liveView } from '../ui/live.js';
import { emptyState, pageFrame, segments, threadLink } from '../ui/parts.js';
import { narrowedTo } from '../ui/rows.js';
import { barChart, columnChart, tile } from './charts.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Choice } from '../ui/parts.js' */
/** @import { Point } from './charts.js' */

const DAY = 24 * 3600_000;
const TOP = 8;

const dayName = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', timeZone: 'UTC' });

const REASONS = new Map([
  ['missing_price', 'a model has no price'],
  ['unknown_usage', 'a call was cut off, or its provider counted no tokens'],
  ['unknown_billing_basis', 'it is not known how a provider bills'],
  ['unknown_provider_route', 'a call’s provider is not known'],
  ['runtime_usage_journal_truncated', 'records were lost before an import'],
]);

/**
 * @typedef {object} Measure
 * @property {(totals: Api.Totals) => Omit<Point, 'label'>} point
 * @property {(value: number) => string} tick
 * @property {(totals: Api.Totals) => string} whyUnknown
 */

/** @type {Record<string, Measure>} */
const MEASURES = {
  cost: {
    point: (totals) => ({ value: totals.cost_usd, text: cost(totals), unknown: !totals.cost_complete }),
    tick: dollars,
    whyUnknown: (totals) =>
      `Cost unknown: ${totals.unpriced_reasons.map((reason) => REASONS.get(reason) ?? reason).join('; ')}.`,
  },
  tokens: {
    point: (totals) => ({ value: tokens(totals), text: tokenCount(totals), unknown: totals.unknown_usage_calls > 0 }),
    tick: count,
    whyUnknown: (totals) => `${plural(totals.unknown_usage_calls, 'call')} reported no tokens.`,
  },
};

/** @type {Choice[]} */
const UNITS = [
  ['cost', 'Cost'],
  ['tokens', 'Tokens'],
];

/** @type {Choice[]} */
const PERIODS = [
  ['7', '7 days'],
  ['30', '30 days'],
  ['90', '90 days'],
];

/** @param {AbortSignal} until @param {{query: URLSearchParams}} params */
export function usageView(until, { query }) {
  const choice = load('usage', { days: '30', measure: 'cost' });
  const owner = query.get('owner') ?? '';
  const live = new Live(until, () => loadReport(Number(choice.days), MEASURES[choice.measure], owner));
  // A report is too much work to make after every turn.
  const reload = throttled(5000, () => live.reload());
  feed.listen(until, (event) => /^(turn\.completed|thread\.deleted)$/.test(event?.event ?? '') && reload());
  /** @param {'days' | 'measure'} name */
  const choose = (name) => (/** @type {string} */ value) => {
    choice[name] = value;
    save('usage', choice);
    live.reload();
  };
  const body = h('div.usage');
  return pageFrame(
    'Usage',
    [
      segments('Measure', UNITS, choice.measure, choose('measure')),
      segments('Period', PERIODS, choice.days, choose('days')),
    ],
    owner && narrowedTo(['Only ', h('strong', owner)], 'Show everyone’s', '#/usage'),
    liveView(until, live, (report) => {
      refresh(body, reportView(report));
      return body;
    }),
  );
}

/** @param {Api.Usage} usage @param {Measure} measure */
const top = ({ buckets }, measure) =>
  buckets.toSorted((a, b) => measure.point(b).value - measure.point(a).value || tokens(b) - tokens(a)).slice(0, TOP);

/** @param {number} days @param {Measure} measure @param {string} owner */
async function loadReport(days, measure, owner) {
  const since = (Math.floor(Date.now() / DAY) - days + 1) * DAY;
  /** @type {(group: string) => Promise<Api.Usage>} */
  const by = (group) =>
    get('usage', { group_by: group, since: new Date(since).toISOString(), ...(owner && { owner }) });
  const [byDay, byModel, byThread, byOwner] = await Promise.all([
    by('day'),
    by('model'),
    by('thread'),
    owner || me().owner ? undefined : by('owner'),
  ]);
  const threads = await fetchSummaries(top(byThread, measure).map(({ key }) => key));
  return { days, measure, since, byDay, byModel, byThread, byOwner, threads };
}

/** @param {Awaited<ReturnType<typeof loadReport>>} report */
function reportView({ days, measure, since, byDay, byModel, byThread, byOwner, threads }) {
  if (byDay.buckets.length === 0) {
    return [emptyState('usage', 'Nothing used yet', `No model was called in the last ${days} days.`)];
  }
  const daily = Array.from({ length: days }, (_, i) => {
    const day = new Date(since + i * DAY);
    const bucket = byDay.buckets.find(({ key }) => key === day.toISOString().slice(0, 10));
    return { label: dayName.format(day), ...(bucket ? measure.point(bucket) : { value: 0, text: '' }) };
  });
  /** @param {string} title @param {Api.Usage} usage @param {(key: string) => {label: string, href?: string}} name */
  const ranking = (title, usage, name) =>
    chartPanel(
      title,
      usage.buckets.length > TOP ? `top ${TOP} of ${usage.buckets.length.toLocaleString('en')}` : '',
      barChart(top(usage, measure).map((bucket) => ({ ...name(bucket.key), ...measure.point(bucket) }))),
    );
  const rankings = [
    ranking('By model', byModel, (key) => ({ label: key || 'unknown' })),
    ranking('By thread', byThread, (id) =>
      threads.has(id) ? { label: titleOf(threads.get(id)), href: threadLink(id) } : { label: 'A deleted thread' },
    ),
    byOwner?.buckets.some(({ key }) => key) &&
      ranking('By owner', byOwner, (id) => ({
        label: id || 'No owner',
        href: id && (may('administer') ? address(['owners', id]) : address(['usage'], { owner: id })),
      })),
  ];
  const unknown = measure.point(byDay.totals).unknown && legend(measure.whyUnknown(byDay.totals));
  return [
    tiles(byDay.totals),
    chartPanel('By day', 'UTC', columnChart(daily, measure.tick), unknown),
    h('div.pair', rankings),
  ];
}

/** @param {string} title @param {string} remark @param {Child[]} content */
const chartPanel = (title, remark, ...content) => h('section.panel.chart', h('h2', title, h('small', remark)), content);

/** @param {Api.Totals} totals */
function tiles(totals) {
  const read = tokens(totals) - totals.output_tokens;
  const counted = totals.model_calls - totals.unknown_usage_calls;
  const amount = (/** @type {number} */ n) => (counted === 0 ? 'Unknown' : count(n));
  return h(
    'dl.tiles',
    tile('Cost', ...costFigure(totals)),
    tile('Input', amount(read), `tokens, ${Math.round((100 * totals.cached_tokens) / (read || 1))}% cached`),
    tile('Output', amount(totals.output_tokens), 'tokens'),
    tile(
      'Model calls',
      count(totals.model_calls),
      counted === 0 ? '' : `${plural(Math.round(tokens(totals) / counted), 'token')} each`,
    ),
  );
}

/** @param {Api.Totals} totals @returns {[value: string, remark: string]} */
function costFigure(totals) {
  if (isUnmetered(totals)) return ['None', 'no call is metered'];
  if (totals.cost_complete) return [dollars(totals.cost_usd), 'all calls priced'];
  return totals.cost_usd > 0 ? [dollars(totals.cost_usd), '+ unknown'] : ['Unknown', 'no call priced'];
}

/** @param {string} text */
const legend = (text) => h('p.hint.legend', h('span.unknown'), text);
