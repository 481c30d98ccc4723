import { fill, h, uniqueID } from '../lib/dom.js';
import { explain } from '../lib/format.js';
import { codeOf, newKey } from '../net/api.js';
import { toastError } from './notices.js';
import { busy, button } from './parts.js';

const CHANGED = 'This has changed since you saw it, so nothing was done. Look again first.';

/**
 * @typedef {object} Confirmation
 * @property {string} title
 * @property {string} [text]
 * @property {HTMLElement[]} [fields]
 * @property {string} verb is the label of the button that confirms
 * @property {boolean} [danger]
 * @property {(key: string) => unknown} action gets a key that stays the same while the fields do
 */

/**
 * Asks before an action. If that fails, the dialog stays, with the cause and what was typed.
 * @param {Confirmation} confirmation
 * @returns {Promise<boolean>} whether the action was done, once the dialog has closed
 */
export function confirmAction({ title, text, verb, danger, fields = [], action }) {
  const heading = h('h2', { id: uniqueID() }, title);
  const dialog = h('dialog', { 'aria-labelledby': heading.id });
  const problem = h('p.problem', { role: 'alert' });
  const cancel = button('Cancel', () => dialog.close());
  const submit = h(danger ? 'button.button.danger' : 'button.button.primary', verb);
  let key = newKey();

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    busy(submit, async () => {
      // The action can no longer be called back.
      fill(cancel, 'Close');
      fill(problem);
      try {
        await action(key);
        dialog.close('done');
      } catch (error) {
        const cause = codeOf(error) === 'precondition_failed' ? CHANGED : error;
        if (dialog.open) problem.textContent = explain(cause);
        else toastError(cause);
      }
      fill(cancel, 'Cancel');
    });
  }
  const oninput = () => (key = newKey());
  const actions = h('div.actions.end', cancel, submit);
  dialog.append(h('form', { onsubmit, oninput }, heading, text && h('p.muted', text), fields, problem, actions));
  document.body.append(dialog);
  // A field that takes the focus would raise a phone's keyboard over the question.
  if (matchMedia('(pointer: coarse)').matches) Object.assign(heading, { tabIndex: -1, autofocus: true });
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => {
      dialog.remove();
      resolve(dialog.returnValue === 'done');
    });
  });
}

/** The one way to full access. @param {Confirmation['action']} action */
export const confirmFullAccess = (action) =>
  confirmAction({
    title: 'Give this thread full access?',
    text:
      'The agent and its child agents will change files, run commands and use tools without asking you, ' +
      'until you change this. They still ask for secrets, to leave the sandbox, and where a rule says so.',
    verb: 'Give full access',
    danger: true,
    action,
  });
