// What a turn waits for, in plain words.

import { duration } from '../lib/format.js';

/** @import { IconName } from '../ui/icons.js' */

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

/** A time of today needs no date. @param {string} time */
export function moment(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** How long it is until a time, as in "in 5 min". @param {string} time */
export function timeLeft(time) {
  const seconds = Math.ceil((Date.parse(time) - Date.now()) / 1000);
  if (seconds <= 0) return 'any moment now';
  if (seconds < 60) return `in ${seconds} s`;
  if (seconds < 3540) return `in ${Math.round(seconds / 60)} min`;
  return `in ${seconds < 48 * 3600 ? duration((seconds + 60) * 1000).replace(/ 0 min$/, '') : `${Math.round(seconds / 86_400)} days`}`;
}

/**
 * @typedef {object} WaitWords
 * @property {IconName} icon
 * @property {string} what is a short line that can stand alone
 * @property {string} when says until when, or is empty
 * @property {string} why has the particulars, or is empty
 */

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
      return words('agent', 'Waiting for a child agent', 'until');
    case 'provider':
      return words('alert', asks ? 'The quota is spent' : 'The model service is failing', 'next try by');
    case 'budget':
      return words('alert', 'Stopped at a limit', 'until', plainLimit(detail));
    case 'place':
      return words('threads', 'In line behind its owner’s other turns', 'until');
    case 'timer':
      // A timer of the model's own says only how long it is.
      return /^\S+$/.test(detail) ? words('clock', 'Sleeping', 'until', '') : words('alert', 'Held back', 'until');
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
 * One line for all that a turn waits for, such as "Waiting for the signal ci · until 09:30".
 * @param {Api.Waiting[]} [waits]
 */
export function waitLine(waits = []) {
  const first = waits.find(({ kind }) => kind !== 'child' && kind !== 'timer') ?? waits[0];
  if (!first) return '';
  const children = waits.filter(({ kind }) => kind === 'child').length;
  if (first.kind === 'child' && children > 1) return 'Waiting for its child agents';
  // Beside a signal or a job, a timer says when the turn stops waiting.
  const timer = ['signal', 'job'].includes(first.kind) ? waits.find(({ kind }) => kind === 'timer') : undefined;
  const { what, when } = describeWait({ ...first, until: first.until ?? timer?.until });
  return when ? `${what} · ${when}` : what;
}
