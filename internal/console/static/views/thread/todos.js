// The agent's to-do list: one line of progress above the conversation, which unfolds over it.

import { fill, h } from '../../lib/dom.js';
import { get } from '../../net/api.js';
import { threadLive } from '../../state/thread-live.js';
import { todoList } from '../../text/todos.js';
import { icon } from '../../ui/icons.js';
import { staleNotice } from '../../ui/live.js';

/** @import { Conversation } from '../../state/conversation.js' */

/** @param {AbortSignal} until @param {Conversation} conversation */
export function todosView(until, conversation) {
  /** @returns {Promise<Api.Todo[] | null>} */
  const load = () => get(`${conversation.path}/todos`);
  const live = threadLive(conversation, load, { after: (item) => 'todos' in (item.metadata ?? {}) });
  const summary = h('summary');
  const list = h('div');
  const sheet = h('div.todo-sheet', { tabindex: 0, role: 'group', 'aria-label': 'To-do list' });
  sheet.append(staleNotice(until, live), list);
  const element = h('details.todos', { onkeydown }, summary, sheet);

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== 'Escape' || !element.open) return;
    event.stopPropagation();
    element.open = false;
    summary.focus();
  }
  live.watch(until, ({ value, stale }) => {
    const todos = value ?? [];
    const done = todos.filter((todo) => todo.status === 'completed').length;
    const next = todos.find((todo) => todo.status === 'in_progress') ?? todos.find((todo) => todo.status === 'pending');
    element.hidden = todos.length === 0;
    element.style.setProperty('--done', `${(100 * done) / (todos.length || 1)}%`);
    fill(
      summary,
      h('span.spoken', 'To-do list: '),
      h('span.todo-ring'),
      h('strong', `${done} of ${todos.length}`),
      h('span.what', next?.text ?? 'All done'),
      stale && h('span.tag', 'May be out of date'),
      icon('chevron'),
    );
    fill(list, todoList(todos));
  });
  return element;
}
