// Styles: css/composer.css

import { fill, h, refresh } from '../../lib/dom.js';
import { explain } from '../../lib/format.js';
import { keepDraft, loadDraft, noteDraft } from '../../lib/saved.js';
import { isTransient } from '../../net/api.js';
import { may } from '../../state/me.js';
import { claimWithdrawn, forgetKey, offered, sendDraft, stopTurn, withdrawTurn } from '../../state/prompt.js';
import { icon } from '../../ui/icons.js';
import { staleNotice } from '../../ui/live.js';
import { button, submitOnEnter } from '../../ui/parts.js';
import { attachmentPicker } from './attach.js';

/** @import { Conversation } from '../../state/conversation.js' */

/** @param {Conversation} conversation @param {() => void} onSent */
export function composerView(conversation, onSent) {
  const { id, until } = conversation;
  const message = messageBox(conversation, onSent);
  const queued = h('ul.queued', { 'aria-label': 'Queued turns' });
  const box = h('div.composer-box', message.input);
  const files = attachmentPicker(until, id, box);
  const send = button('Send', () => message.submit(conversation.activeTurn), { icon: 'send', look: 'primary send' });
  const queue = button('Queue', () => message.submit());
  queue.title = 'This starts a turn once the current one has ended';
  /** The turn that the page shows, which is the one that Stop means. @type {Api.Turn | undefined} */
  let shown;
  const stop = button('Stop', () => shown && stopTurn(id, shown.id).then(message.keepFocus), { icon: 'stop' });
  // Stop has the far side to itself, so that no change of state can put it where Send was.
  box.append(h('div.actions', files.button, stop, h('span.spacer'), queue, send));

  /** @param {Api.Turn} turn */
  function queuedRow(turn) {
    const withdraw = () => withdrawTurn(id, turn.id).then(message.keepFocus);
    return h(
      'li',
      { 'data-id': turn.id },
      h('span.tag', 'Queued'),
      h('span.what', turn.input_summary),
      may('prompt') && button('Withdraw', withdraw, { look: 'quiet small' }),
    );
  }

  function draw() {
    shown = conversation.activeTurn;
    const isChild = Boolean(conversation.thread?.parent_thread_id);
    // A steer takes no files.
    const label = !shown ? 'Send' : files.has() ? 'Queue' : 'Steer';
    if (send.textContent !== label) fill(send, icon('send'), h('span', label));
    send.title = label === 'Steer' ? 'The agent reads this at its next step' : '';
    box.hidden = !may('prompt') || (isChild && !shown);
    files.button.hidden = isChild || !may('create');
    stop.hidden = !shown;
    stop.dataset.row = shown?.id ?? '';
    stop.disabled = shown?.phase === 'stopping';
    queue.hidden = label !== 'Steer' || isChild;
    message.input.placeholder = label === 'Steer' ? 'Steer the agent…' : 'Message the agent…';
    refresh(queued, conversation.queuedTurns.map(queuedRow));
    claimWithdrawn(id, (turn) => (conversation.turns.get(turn)?.phase ?? 'stopping') === 'stopping');
  }
  files.changes.listen(until, () => conversation.thread && draw());
  const element = h('div.composer', staleNotice(until, conversation.live), queued, message.problem, files.list, box);
  return { element, draw, focus: () => message.input.focus() };
}

/** @param {Conversation} conversation @param {() => void} onSent */
function messageBox(conversation, onSent) {
  const { id, until } = conversation;
  const input = keepDraft(h('textarea', { rows: 1, 'aria-label': 'Message', oninput: () => forgetKey(id) }), id);
  const problem = h('p.problem', { role: 'alert' });

  /** @param {Api.Turn} [steered] */
  async function submit(steered) {
    if (input.readOnly) return;
    input.readOnly = true;
    noteDraft(input);
    try {
      if (await sendDraft(id, steered)) onSent();
      fill(problem);
    } catch (error) {
      fill(problem, explain(error), ` Your draft is kept${isTransient(error) ? ': send it again' : ''}.`);
    }
    input.readOnly = false;
  }
  submitOnEnter(input, (event) => submit(event.altKey ? undefined : conversation.activeTurn));
  offered.listen(until, (thread) => thread === id && (input.value = loadDraft(id)));
  /** For a button that is about to go. On a phone the focus would raise the keyboard. */
  const keepFocus = () => matchMedia('(pointer: coarse)').matches || input.focus();
  return { input, problem, submit, keepFocus };
}
