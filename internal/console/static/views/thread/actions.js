import { h } from '../../lib/dom.js';
import { saveDraft } from '../../lib/saved.js';
import { change, newKey } from '../../net/api.js';
import { confirmAction } from '../../ui/dialog.js';
import { toast } from '../../ui/notices.js';
import { button, field, threadLink } from '../../ui/parts.js';

/** @import { Signal } from '../../lib/signal.js' */
/** @import { Conversation } from '../../state/conversation.js' */
/** @import { IconName } from '../../ui/icons.js' */

/** @param {Conversation} conversation @param {Signal<string>} title */
export function actionsView(conversation, title) {
  const { path } = conversation;
  /** @param {string} label @param {IconName} icon @param {() => unknown} action */
  const entry = (label, icon, action) => button(label, action, { icon, look: 'quiet' });
  /** @param {boolean} archived */
  const shelve = (archived) =>
    change('PATCH', path, { archived }).then(() => toast(archived ? 'Archived.' : 'Back among the active threads.'));
  const buttons = {
    rename: entry('Rename', 'edit', () => rename(path, title.value)),
    fork: entry('Fork', 'fork', async () =>
      openFork({ thread: await change('POST', `${path}/fork`) }, 'This is the fork. The original is unchanged.'),
    ),
    undo: entry('Undo last turn', 'undo', () => rewind(conversation, 'undo')),
    retry: entry('Retry last turn', 'retry', () => rewind(conversation, 'retry')),
    compact: entry('Compact history', 'compact', () => compact(path)),
    archive: entry('Archive', 'archive', () => shelve(true)),
    restore: entry('Unarchive', 'archive', () => shelve(false)),
    remove: entry('Delete', 'trash', () => remove(path)),
  };

  /** @param {Api.Thread} thread */
  function draw(thread) {
    const [isBusy, isEmpty] = [conversation.turns.size > 0, conversation.rows.size === 0];
    for (const control of Object.values(buttons)) {
      control.hidden = Boolean(thread.parent_thread_id) && control !== buttons.rename;
    }
    buttons[thread.archived ? 'archive' : 'restore'].hidden = true;
    // An external agent keeps its own history.
    buttons.compact.hidden ||= Boolean(thread.agent);
    for (const control of [buttons.undo, buttons.retry, buttons.compact]) control.disabled = isBusy || isEmpty;
    buttons.remove.disabled = isBusy;
  }
  return { element: h('div.menu', Object.values(buttons)), draw };
}

/** @param {string} path @param {string} title */
function rename(path, title) {
  const input = h('input', { value: title, maxlength: 500 });
  confirmAction({
    title: 'Rename the thread',
    verb: 'Save',
    fields: [field('Title', input)],
    action: () => change('PATCH', path, { title: input.value.trim() }),
  });
  input.select();
}

/** @param {Api.Forked} fork @param {string} notice */
function openFork({ thread, original_user_text: prompt = '', files = [], copies }, notice) {
  saveDraft(thread.id, prompt);
  location.hash = threadLink(thread.id);
  toast(copies ? `${notice} Copies of what was overwritten are in ${copies}.` : notice);
  const conflicts = files.filter(({ reason }) => reason);
  if (conflicts.length > 0) {
    toast(`Not restored: ${conflicts.map(({ path, reason }) => `${path} (${reason})`).join(', ')}`, { failed: true });
  }
}

/** @param {Conversation} conversation @param {'undo' | 'retry'} route */
function rewind({ path }, route) {
  const restore = h('input', { type: 'checkbox' });
  const offer = h(
    'label.option',
    restore,
    h('span', h('strong', 'Restore files'), h('small', 'Takes back what it changed, by any tool.')),
  );
  const verb = route === 'undo' ? 'Undo' : 'Retry';
  const sequel = route === 'undo' ? 'puts its prompt back in the message box' : 'runs its prompt again';
  const key = newKey();
  confirmAction({
    title: `${verb} the last turn`,
    verb,
    text: `This makes a fork without that turn, and ${sequel}. This thread stays as it is.`,
    fields: [offer],
    action: async () =>
      openFork(
        await change('POST', `${path}/${route}`, { restore_files: restore.checked }, key),
        'This is a fork. The original is unchanged.',
      ),
  });
}

/** @param {string} path */
function compact(path) {
  const keep = h('input', { placeholder: 'Optional' });
  confirmAction({
    title: 'Compact the history',
    verb: 'Compact',
    text: 'The model goes on from a summary. You still see everything here.',
    fields: [field('What should the summary keep?', keep)],
    action: () => change('POST', `${path}/compact`, { reason: keep.value.trim() }),
  });
}

/** @param {string} path */
function remove(path) {
  confirmAction({
    title: 'Delete the thread',
    verb: 'Delete',
    danger: true,
    text: 'It goes for good, with its child agents. Its forks stay whole.',
    action: () =>
      change('DELETE', path).then(() => {
        location.hash = '#/threads';
      }),
  });
}
