import { fill, h, refresh } from '../../lib/dom.js';
import { explain } from '../../lib/format.js';
import { keepDraft, saveDraft } from '../../lib/saved.js';
import { change, isTransient } from '../../net/api.js';
import { forgetKey, submitPrompt } from '../../state/prompt.js';
import { button, submitOnEnter } from '../../ui/parts.js';

/** @import { Conversation } from '../../state/conversation.js' */

/** @param {Conversation} conversation @param {() => void} onSent */
export function composerView(conversation, onSent) {
  const { id } = conversation;
  const input = keepDraft(h('textarea', { rows: 1, 'aria-label': 'Message', oninput: () => forgetKey(id) }), id);
  const problem = h('p.problem', { role: 'alert' });
  const queued = h('ul.queued', { 'aria-label': 'Queued turns' });

  /** @param {Api.Turn} [steered] */
  async function submit(steered) {
    if (!input.value.trim() || input.readOnly) return;
    input.readOnly = true;
    try {
      await submitPrompt(id, input.value, { steered });
      saveDraft(id, (input.value = ''));
      fill(problem);
      onSent();
    } catch (error) {
      fill(problem, explain(error), ` Your draft is kept${isTransient(error) ? ': send it again' : ''}.`);
    }
    input.readOnly = false;
  }
  const send = button('Send', () => submit(), { icon: 'send', look: 'primary' });
  const steer = button('Steer', () => submit(conversation.activeTurn), { icon: 'send', look: 'primary' });
  const queue = button('Queue', () => submit());
  const stop = button('Stop', () => change('POST', `threads/${id}/turns/${conversation.activeTurn?.id}/interrupt`), {
    icon: 'stop',
    look: 'quiet',
  });
  submitOnEnter(input, (event) => submit(event.altKey ? undefined : conversation.activeTurn));
  steer.title = 'The agent reads this at its next step';
  queue.title = 'This starts a turn once the current one has ended';
  const box = h('div.composer-box', input, h('div.actions', stop, queue, steer, send));

  function draw() {
    const isActive = conversation.activeTurn !== undefined;
    const isChild = Boolean(conversation.thread?.parent_thread_id);
    box.hidden = isChild && !isActive;
    send.hidden = isActive;
    steer.hidden = stop.hidden = !isActive;
    queue.hidden = !isActive || isChild;
    stop.disabled = conversation.activeTurn?.phase === 'stopping';
    input.placeholder = isActive ? 'Steer the agent…' : 'Message the agent…';
    refresh(queued, conversation.queuedTurns.map(queuedRow));
  }
  return { element: h('div.composer', queued, problem, box), draw, focus: () => input.focus() };
}

/** @param {Api.Turn} turn */
function queuedRow({ id, thread_id, input_summary }) {
  const withdraw = () => change('POST', `threads/${thread_id}/turns/${id}/cancel`);
  return h(
    'li',
    { 'data-id': id },
    h('span.tag', 'Queued'),
    h('span.what', input_summary),
    button('Withdraw', withdraw, { icon: 'cross', look: 'quiet small', iconOnly: true }),
  );
}
