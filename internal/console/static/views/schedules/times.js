// When a schedule fires: in words, and as fields.

import { h } from '../../lib/dom.js';
import { keepDraft } from '../../lib/saved.js';
import { field, suggesting } from '../../ui/parts.js';

/** @typedef {Pick<Api.Schedule, 'cron' | 'every' | 'timezone'>} Times */

export const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const DAYS = ['Sunday', 'Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday'];

/** The days that a cron line can name and that have a word, by that field. */
const REPEATS = new Map([
  ['*', 'Every day'],
  ['mon-fri', 'Every weekday'],
  ...[...DAYS.slice(1), DAYS[0]].map((day) => /** @type {const} */ ([day.slice(0, 3).toLowerCase(), `Every ${day}`])),
]);

/** Reads a line that fires at one time of day. Any other is shown as it is. @param {string} [cron] */
function timeOfDay(cron = '') {
  const [, minute, hour, given] = /^(\d\d?) +(\d\d?) +\* +\* +(\S+)$/.exec(cron.trim().toLowerCase()) ?? [];
  const days = given?.replace(/^1-5$/, 'mon-fri').replace(/^[0-7]$/, (n) => DAYS[+n % 7].slice(0, 3).toLowerCase());
  return REPEATS.has(days) ? { days, time: `${hour.padStart(2, '0')}:${minute.padStart(2, '0')}` } : undefined;
}

/** @param {Times} times */
export function describeTimes({ cron, every, timezone }) {
  if (every) return `Every ${every.replace(/(\d)([hms])(?!s)/g, '$1 $2 ').replace(' m ', ' min ')}`.trim();
  const simple = timeOfDay(cron);
  const words = simple ? `${REPEATS.get(simple.days)} at ${simple.time}` : `cron ${cron}`;
  return timezone === OWN_ZONE ? words : `${words}, ${timezone}`;
}

/** @param {Times} times to begin from @param {string} draft names what is typed */
export function timesFields(times, draft) {
  const simple = timeOfDay(times.cron);
  const choices = [...REPEATS, ['every', 'At an interval'], ['cron', 'By a cron line']];
  const repeat = h(
    'select',
    choices.map(([value, label]) => h('option', { value }, label)),
  );
  repeat.value = simple?.days ?? (times.every ? 'every' : 'cron');
  const code = { spellcheck: 'false', autocapitalize: 'off', required: true };
  const zone = suggesting('UTC');
  zone.input.value = times.timezone;
  zone.suggest(Intl.supportedValuesOf('timeZone'));
  const inputs = {
    time: h('input', { type: 'time', value: simple?.time ?? '09:00', required: true }),
    every: h('input', { ...code, value: times.every, placeholder: '30m' }),
    cron: h('input', { ...code, value: times.cron, placeholder: '*/15 9-17 * * mon-fri' }),
    zone: zone.input,
  };
  const fields = {
    time: field('At', inputs.time),
    every: field('Interval', inputs.every, 'Such as 30m, 6h or 1h30m.'),
    cron: field('Cron line', inputs.cron, 'Minute, hour, day of the month, month, day of the week.'),
    zone: field('Time zone', inputs.zone),
  };
  function showNeeded() {
    const needed = { every: ['every'], cron: ['cron', 'zone'] }[repeat.value] ?? ['time', 'zone'];
    for (const name of /** @type {(keyof typeof inputs)[]} */ (Object.keys(inputs))) {
      fields[name].hidden = inputs[name].disabled = !needed.includes(name);
    }
  }
  for (const [name, input] of Object.entries({ repeat, ...inputs })) keepDraft(input, `${draft}:${name}`);
  repeat.addEventListener('input', showNeeded);
  showNeeded();

  function chosen() {
    if (repeat.value === 'every') return { every: inputs.every.value.replaceAll(' ', '') };
    const [hour, minute] = inputs.time.value.split(':').map(Number);
    const isAsItWas = simple?.days === repeat.value && simple.time === inputs.time.value;
    const daily = isAsItWas ? times.cron : `${minute} ${hour} * * ${repeat.value}`;
    const cron = repeat.value === 'cron' ? inputs.cron.value.trim() : daily;
    return { cron, timezone: inputs.zone.value.trim() || 'UTC' };
  }
  return { elements: [field('Repeat', repeat), ...Object.values(fields), zone.list], chosen };
}
