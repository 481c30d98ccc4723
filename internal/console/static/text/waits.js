// What a turn waits for, in plain words.

import { duration } from '../lib/format.js';

/** @import { IconName } from '../ui/icons.js' */

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

/** A time of today needs no date. @param {string | number} time */
export function moment(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar)
    .format(date)
    .replace(/ (?=[AP]M)/, '\u00a0');
}

/** How long it is until a time, as in "in 5 min". @param {string} time */
export function timeLeft(time) {
  const seconds = Math.ceil((Date.parse(time) - Date.now()) / 1000);
  if (seconds <= 0) return 'any moment now';
  if (seconds < 60) return `in ${seconds} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `in ${minutes} min`;
  return minutes < 48 * 60
    ? `in ${duration(minutes * 60_000).replace(' 0 min', '')}`
    : `in ${Math.round(minutes / 1440)} days`;
}

/**
 * @typedef {object} WaitWords
 * @property {IconName} icon
 * @property {string} what is a short line that can stand alone
 * @property {string} when says until when, or is empty
 * @property {string} why has the particulars, or is empty
 */

/** A timer of the model's own says only how long it is. @param {Api.Waiting} wait */
const isSleep = ({ kind, detail }) => kind === 'timer' && /^\S+$/.test(detail);

/** @param {Api.Waiting} wait @returns {WaitWords} */
export function describeWait({ kind, until, detail, request_id: asks }) {
  /** @param {IconName} icon @param {string} what @param {string} lead of the time @returns {WaitWords} */
  const words = (icon, what, lead, why = detail) => ({
    icon,
    what,
    when: until ? `${lead} ${moment(until)}` : '',
    why,
  });
  switch (kind) {
    case 'approval':
      return words('check', 'Waiting for an approval', 'times out');
    case 'user_input':
      return words('question', 'Waiting for an answer', 'times out');
    case 'tool_call':
      return words('tool', `Waiting for the tool ${detail}`, 'times out', '');
    case 'child':
      return words('agent', `Waiting for ${detail.includes('\n') ? 'its child agents' : 'a child agent'}`, 'until');
    case 'provider':
      return words('alert', asks ? 'The quota is spent' : 'The model service is failing', 'next try by');
    case 'budget':
      return words('alert', 'Stopped at a limit', 'until', plainLimit(detail));
    case 'place':
      return words('threads', 'In line behind its owner’s other turns', 'until');
    case 'timer':
      return isSleep({ kind, detail }) ? words('clock', 'Sleeping', 'until', '') : words('alert', 'Held back', 'until');
    case 'signal':
    case 'job':
      return words(kind === 'job' ? 'command' : 'bell', `Waiting for the ${detail}`, 'until', '');
    default:
      return words('clock', 'Waiting', 'until');
  }
}

/** Leaves out the advice on the API's fields, for which a card has buttons. @param {string} detail */
export const plainLimit = (detail) =>
  detail.replace(/ To go on, raise budget\.\w+\.$| Steer it, wake it or stop it\.$/, '');

/**
 * Joins the waits that a person takes for one: a signal or a job with the timer that bounds it, and all children.
 * @param {Api.Waiting[]} waits
 * @returns {Api.Waiting[]}
 */
export function joined(waits) {
  const isBounded = (/** @type {Api.Waiting} */ { kind }) => kind === 'signal' || kind === 'job';
  const timer = waits.some(isBounded) ? waits.find(isSleep) : undefined;
  const tasks = waits.filter(({ kind }) => kind === 'child').map(({ detail }) => detail.replace(/\s+/g, ' '));
  return waits
    .filter((wait) => wait !== timer && wait.kind !== 'child')
    .map((wait) => (isBounded(wait) ? { ...wait, until: timer?.until } : wait))
    .concat(tasks.length > 0 ? { kind: 'child', detail: tasks.join('\n') } : []);
}

/**
 * One line for all that a turn waits for, such as "Waiting for the signal ci · until 09:30".
 * @param {Api.Waiting[]} [waits]
 */
export function waitLine(waits = []) {
  if (waits.length === 0) return '';
  const { what, when } = describeWait(joined(waits)[0]);
  return when ? `${what} · ${when}` : what;
}
