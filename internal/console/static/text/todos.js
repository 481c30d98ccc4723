// Styles: css/todos.css

import { h } from '../lib/dom.js';
import { icon } from '../ui/icons.js';

const STATUSES = { pending: 'To do', in_progress: 'Under way', completed: 'Done' };

/** @param {Api.Todo[]} todos */
export const todoList = (todos) =>
  h(
    'ol.todo-list',
    todos.map(({ text, status }) =>
      h(
        'li',
        { 'data-todo': status },
        h('span.todo-mark', { role: 'img', 'aria-label': STATUSES[status] }, status === 'completed' && icon('check')),
        h('span', text),
      ),
    ),
  );
