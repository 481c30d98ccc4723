import { h } from '../../lib/dom.js';
import { explain, titleOf } from '../../lib/format.js';
import { keepDraft, saveDraft } from '../../lib/saved.js';
import { change, codeOf, get, sender } from '../../net/api.js';
import { may } from '../../state/me.js';
import { offerPrompt } from '../../state/prompt.js';
import { confirmAction } from '../../ui/dialog.js';
import { toast } from '../../ui/notices.js';
import { button, field, suggesting, threadLink } from '../../ui/parts.js';

/** @import { Signal } from '../../lib/signal.js' */
/** @import { Conversation } from '../../state/conversation.js' */
/** @import { IconName } from '../../ui/icons.js' */

/** What the page shows now, for an action that must be about no later turn. @param {Conversation} conversation */
const seen = ({ thread }) => ({ latest_turn_id: thread?.latest_turn_id ?? '' });

/** @param {Conversation} conversation @param {Signal<string>} title */
export function actionsView(conversation, title) {
  const { path } = conversation;
  /** @param {string} label @param {IconName} icon @param {() => unknown} action */
  const entry = (label, icon, action) => button(label, action, { icon, look: 'quiet' });
  /** @param {boolean} archived */
  const shelve = (archived) =>
    change('PATCH', path, { archived }).then(() => toast(archived ? 'Archived.' : 'Back among the active threads.'));
  const send = sender();
  async function fork() {
    const thread = await send('POST', `${path}/fork`, { expect: seen(conversation) });
    openFork({ thread }, 'This is the fork. The original is unchanged.');
  }
  const buttons = {
    rename: entry('Rename', 'edit', () => rename(path, title.value)),
    model: entry('Change model', 'thought', () => changeModel(conversation)),
    fork: entry('Fork', 'fork', fork),
    undo: entry('Undo last turn', 'undo', () => rewind(conversation, 'undo')),
    retry: entry('Retry last turn', 'retry', () => rewind(conversation, 'retry')),
    compact: entry('Compact history', 'compact', () => compact(conversation)),
    archive: entry('Archive', 'archive', () => shelve(true)),
    restore: entry('Unarchive', 'archive', () => shelve(false)),
    remove: entry('Delete', 'trash', () => remove(conversation, title.value)),
  };

  /** @param {Api.Thread} thread */
  function draw(thread) {
    const [isBusy, isEmpty] = [conversation.turns.size > 0, conversation.rows.size === 0];
    for (const control of Object.values(buttons)) {
      const isFork = [buttons.fork, buttons.undo, buttons.retry].includes(control);
      control.hidden =
        !may(isFork ? 'fork' : 'prompt') || (Boolean(thread.parent_thread_id) && control !== buttons.rename);
    }
    buttons[thread.archived ? 'archive' : 'restore'].hidden = true;
    // An external agent keeps its own history.
    buttons.compact.hidden ||= Boolean(thread.agent);
    buttons.model.hidden ||= Boolean(thread.agent);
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

/** @param {Conversation} conversation */
function changeModel({ path, thread }) {
  const { input, list, suggest } = suggesting('');
  Object.assign(input, { value: thread?.model, required: true });
  // Without the list, a name can still be typed.
  get('providers').then(
    (/** @type {Api.Providers} */ { providers }) => {
      const own = providers.find((p) => p.id === thread?.model_provider && p.provider_id === thread.model_provider_id);
      suggest(own?.models.map(({ id }) => id) ?? []);
    },
    () => {},
  );
  confirmAction({
    title: 'Change the model',
    verb: 'Change',
    text: 'The next turn starts on it, with the whole history. The provider stays the same.',
    fields: [field('Model', input), list],
    action: (key) => change('PATCH', path, { model: input.value.trim() }, key),
  });
}

/** @param {Api.Forked} fork @param {string} notice */
function openFork({ thread, original_user_text: prompt = '', original_files, files = [], copies }, notice) {
  offerPrompt(thread.id, prompt, original_files);
  location.hash = threadLink(thread.id);
  toast(copies ? `${notice} Copies of what was overwritten are in ${copies}.` : notice);
  const conflicts = files.filter(({ reason }) => reason);
  if (conflicts.length > 0) {
    toast(`Not restored: ${conflicts.map(({ path, reason }) => `${path} (${reason})`).join(', ')}`, { failed: true });
  }
}

/** @param {string} label @param {string} hint */
function tick(label, hint) {
  const input = h('input', { type: 'checkbox' });
  return { input, element: h('label.option', input, h('span', h('strong', label), h('small', hint))) };
}

/** The start of the last prompt, if the page has it. A compaction has none. @param {Conversation} conversation */
function lastPrompt({ rows }) {
  const all = [...rows.values()];
  const items = all.flatMap((row) => ('item' in row ? row.item : []));
  const isPrompted = (/** @type {Api.Turn} */ turn) =>
    items.some((item) => item.turn_id === turn.id && item.kind !== 'context_compaction' && item.kind !== 'error');
  return all.flatMap((row) => ('turn' in row ? row.turn : [])).findLast(isPrompted)?.input_summary;
}

/** @param {Conversation} conversation @param {'undo' | 'retry'} route */
function rewind(conversation, route) {
  const [expect, prompt] = [seen(conversation), lastPrompt(conversation)];
  const restore = tick('Restore files', 'Takes back what it changed, by any tool.');
  const anyway = tick('Retry all the same', 'The files that cannot be restored stay as they are now.');
  anyway.element.hidden = true;
  const verb = route === 'undo' ? 'Undo' : 'Retry';
  const sequel = route === 'undo' ? 'puts its prompt back in the message box' : 'runs its prompt again';

  /** @param {string} key */
  async function action(key) {
    const body = { expect, restore_files: restore.input.checked, allow_unrestored: anyway.input.checked || undefined };
    try {
      const fork = await change('POST', `${conversation.path}/${route}`, body, key);
      openFork(fork, 'This is a fork. The original is unchanged.');
    } catch (error) {
      if (codeOf(error) !== 'not_restored') throw error;
      anyway.element.hidden = false;
      // Its last sentence is for programs.
      throw new Error(explain(error).replace(/ To go on with them .*$/, ''));
    }
  }
  confirmAction({
    title: `${verb} the last turn`,
    verb,
    text: `This makes a fork without that turn, and ${sequel}. This thread stays as it is.`,
    fields: [...(prompt ? [h('blockquote', prompt)] : []), restore.element, anyway.element],
    action,
  });
}

/** @param {Conversation} conversation */
function compact(conversation) {
  const [expect, draft] = [seen(conversation), `${conversation.id}:compact`];
  const keep = keepDraft(h('input', { placeholder: 'Optional' }), draft);
  confirmAction({
    title: 'Compact the history',
    verb: 'Compact',
    text: 'The model goes on from a summary. You still see everything here.',
    fields: [field('What should the summary keep?', keep)],
    async action(key) {
      await change('POST', `${conversation.path}/compact`, { reason: keep.value.trim(), expect }, key);
      saveDraft(draft, '');
    },
  });
}

/** @param {Conversation} conversation @param {string} title */
function remove(conversation, title) {
  const expect = seen(conversation);
  confirmAction({
    title: 'Delete the thread',
    verb: 'Delete',
    danger: true,
    text: 'It goes for good, with its child agents. Its forks stay whole.',
    fields: [h('blockquote', titleOf({ title }))],
    async action(key) {
      // A repeat whose first answer was lost finds the thread gone.
      await change('DELETE', conversation.path, { expect }, key).catch((error) => {
        if (codeOf(error) !== 'not_found') throw error;
      });
      location.hash = '#/threads';
    },
  });
}
