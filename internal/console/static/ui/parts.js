// The small pieces that several views share.

import { fill, h, uniqueID } from '../lib/dom.js';
import { ago, explain } from '../lib/format.js';
import { may } from '../state/me.js';
import { icon } from './icons.js';
import { toastError } from './notices.js';
import './presses.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { IconName } from './icons.js' */

/** @typedef {Api.Status | 'needs_you' | 'waiting' | 'stopping' | 'new'} State */

/** @type {Record<State, string>} */
export const STATES = {
  get needs_you() {
    return may('approve') ? 'Needs you' : 'Asking';
  },
  in_progress: 'Working',
  waiting: 'Waiting',
  stopping: 'Stopping',
  queued: 'Queued',
  completed: 'Done',
  failed: 'Failed',
  interrupted: 'Stopped',
  canceled: 'Canceled',
  new: 'New',
};

/** @param {State} state */
export const dot = (state) =>
  h('span', { class: `dot ${state}`, role: 'img', 'aria-label': STATES[state], title: STATES[state] });

/** @param {State} state */
export const pill = (state) =>
  h('span', { class: `pill ${state}` }, h('span', { class: `dot ${state}` }), STATES[state]);

/** @param {string} id */
export const threadLink = (id) => `#/threads/${id}`;

/** @param {string} at */
export const timeAgo = (at) => h('time', { datetime: at, title: new Date(at).toLocaleString() }, ago(at));

export function refreshTimes() {
  for (const time of document.querySelectorAll('time')) time.textContent = ago(time.dateTime);
}

/**
 * Runs a control's action, unless its last is still running.
 * @param {Element} control
 * @param {() => unknown} action
 */
export async function busy(control, action) {
  if (control.hasAttribute('aria-busy')) return;
  control.setAttribute('aria-busy', 'true');
  try {
    await action();
  } finally {
    control.removeAttribute('aria-busy');
  }
}

/**
 * A button that ignores presses while its action runs, and shows the action's failure.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{icon?: IconName, look?: string, iconOnly?: boolean}} [options]
 */
export function button(label, action, { icon: name, look = '', iconOnly = false } = {}) {
  const element = h(
    'button',
    {
      type: 'button',
      class: `button ${look}${iconOnly ? ' icon-only' : ''}`,
      'aria-label': iconOnly && label,
      title: iconOnly && label,
    },
    name && icon(name),
    !iconOnly && h('span', label),
  );
  element.addEventListener('click', () => busy(element, action).catch(toastError));
  return element;
}

/**
 * Browsers give the clipboard only to secure pages.
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const element = button(
    label,
    async () => {
      await navigator.clipboard.writeText(text());
      fill(element, icon('check'));
      setTimeout(() => fill(element, icon('copy')), 1500);
    },
    { icon: 'copy', look: 'quiet small', iconOnly: true },
  );
  element.dataset.light = '';
  return isSecureContext && element;
}

/** @param {IconName} name @param {string} title @param {Child} text @param {Child[]} actions */
export function emptyState(name, title, text, ...actions) {
  return h('div.empty', { 'data-icon': name }, h('div.empty-icon', icon(name)), h('h2', title), h('p', text), actions);
}

/** @param {unknown} error @param {() => unknown} retry */
export const errorState = (error, retry) =>
  emptyState('alert', 'This could not be loaded', explain(error), button('Try again', retry, { icon: 'retry' }));

export const loading = () => h('div.loading', { role: 'status', 'aria-label': 'Loading' });

/** @param {string} title @param {Child[]} tools @param {Child[]} content */
export function pageFrame(title, tools, ...content) {
  return h(
    'div.page',
    h(
      'div.page-column',
      h('header.page-header', h('h1', { tabindex: -1 }, title), h('div.page-tools', tools)),
      content,
    ),
  );
}

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  control.id ||= uniqueID();
  if (hint) control.setAttribute('aria-describedby', `${control.id}-hint`);
  return h(
    'div.field',
    h('label', { for: control.id }, label),
    control,
    hint && h('p.hint', { id: `${control.id}-hint` }, hint),
  );
}

/** A field for a name or a path, and the list of its suggestions. @param {string} placeholder */
export function suggesting(placeholder) {
  const list = h('datalist', { id: uniqueID() });
  const input = h('input', { list: list.id, placeholder, spellcheck: 'false', autocapitalize: 'off' });
  /** @param {string[]} values */
  const suggest = (values) => list.replaceChildren(...[...new Set(values)].map((value) => h('option', { value })));
  return { input, list, suggest };
}

/** @param {string} title @param {Child[]} content */
export const section = (title, ...content) => h('section', h('h2.eyebrow', title), content);

/** @typedef {[value: string, label: string, hint?: string]} Choice */

/**
 * A row of radio buttons.
 * @param {string} label
 * @param {Choice[]} choices
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function segments(label, choices, chosen, choose) {
  const name = uniqueID();
  return h(
    'div.segments',
    { role: 'radiogroup', 'aria-label': label },
    choices.map(([value, text]) =>
      h(
        'label',
        h('input', { type: 'radio', name, value, checked: value === chosen, onchange: () => choose(value) }),
        h('span', text),
      ),
    ),
  );
}

/** @type {Choice[]} */
export const MODES = [
  ['agent', 'Agent', 'Reads, writes and runs commands.'],
  ['plan', 'Plan', 'Reads, runs commands that only look, and changes nothing.'],
  ['operate', 'Operate', 'Hands its work to child agents.'],
];

/** @type {Choice[]} */
export const POSTURES = [
  ['ask', 'Ask', 'Reads, and runs commands that only look. Asks before any other command or change.'],
  ['auto_review', 'Auto', 'Edits the workspace and runs any sandboxed command unasked, and denies the rest.'],
  [
    'full_access',
    'Full access',
    'Edits, runs commands and uses tools unasked. Asks only for secrets, to leave the sandbox, or where a rule says so.',
  ],
];

/**
 * Calls submit on Enter. On a phone Enter makes a new line, as Shift+Enter does everywhere.
 * @param {HTMLTextAreaElement} input
 * @param {(event: KeyboardEvent) => void} submit
 */
export function submitOnEnter(input, submit) {
  input.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || matchMedia('(pointer: coarse)').matches) return;
    event.preventDefault();
    if (!event.repeat) submit(event);
  });
}
