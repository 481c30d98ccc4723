import { h } from '../../lib/dom.js';
import { change } from '../../net/api.js';
import { may } from '../../state/me.js';
import { confirmFullAccess } from '../../ui/dialog.js';
import { toastError } from '../../ui/notices.js';
import { field } from '../../ui/parts.js';

/** @import { Conversation } from '../../state/conversation.js' */
/** @import { Choice } from '../../ui/parts.js' */

/**
 * One of a thread's settings.
 * @param {Conversation} conversation
 * @param {string} label
 * @param {'mode' | 'permission_posture'} name
 * @param {Choice[]} choices
 */
export function settingField(conversation, label, name, choices) {
  const select = h(
    'select',
    { onchange },
    choices.map(([value, text, hint]) => h('option', { value, title: hint }, text)),
  );
  let shown = '';

  /** Arrow keys choose each value on their way, so changes go one at a time. */
  let changing = Promise.resolve();

  function onchange() {
    changing = changing.then(apply);
  }
  async function apply() {
    const [wanted, seen] = [select.value, shown];
    if (wanted === seen) return;
    async function send() {
      await change('PATCH', conversation.path, { [name]: wanted, expect: { [name]: seen } });
      if (shown === seen) shown = wanted;
    }
    try {
      if (wanted !== 'full_access') await send();
      else if (!(await confirmFullAccess(send))) select.value = shown;
    } catch (error) {
      select.value = shown;
      toastError(error);
    }
  }
  /** @param {Api.Thread} thread */
  function draw(thread) {
    if (shown !== thread[name]) select.value = shown = thread[name];
    select.disabled = Boolean(thread.parent_thread_id) || !may('prompt');
  }
  return { element: field(label, select), draw };
}
