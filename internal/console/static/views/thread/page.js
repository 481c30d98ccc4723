// A thread's conversation.
// Styles: css/details.css

import { eachFrame, h } from '../../lib/dom.js';
import { Conversation } from '../../state/conversation.js';
import { inbox } from '../../state/inbox.js';
import { button } from '../../ui/parts.js';
import { composerView } from './composer.js';
import { detailsView } from './details.js';
import { threadFrame } from './frame.js';
import { timelineView } from './timeline.js';
import { todosView } from './todos.js';
import { changingTurns } from './turn-changes.js';

/** @param {AbortSignal} until @param {{id: string, query: URLSearchParams}} params */
export function threadView(until, { id }) {
  const conversation = new Conversation(id, until);
  return threadFrame(until, conversation, 'Conversation', (title) => {
    const timeline = timelineView(until, conversation);
    const composer = composerView(conversation, timeline.showEnd);
    const details = detailsView(until, conversation, title);
    const main = h('div.thread-main', timeline.element, composer.element);
    const drawTimeline = eachFrame(timeline.draw);
    conversation.changes.listen(until, (event) => event?.event.startsWith('item.') && drawTimeline());
    inbox.listen(until, drawTimeline);

    /** @param {boolean} isFirst */
    function draw(isFirst) {
      composer.draw();
      details.draw();
      timeline.draw();
      if (!isFirst) return;
      // These two look through the whole thread, which must not hold up its first view.
      main.prepend(todosView(until, conversation));
      if (!conversation.thread?.parent_thread_id) changingTurns(until, id);
      if (!matchMedia('(pointer: coarse)').matches) composer.focus();
    }
    return { elements: [main, details.element], draw, tool: drawerToggle(details.element, main) };
  });
}

/**
 * On a narrow screen the details are a drawer.
 * @param {HTMLElement} details
 * @param {HTMLElement} covered
 */
function drawerToggle(details, covered) {
  const isOpen = () => details.classList.contains('open');
  const toggle = button('Details and actions', () => setOpen(!isOpen()), {
    icon: 'panel',
    look: 'quiet details-toggle',
    iconOnly: true,
  });
  /** @param {boolean} open */
  function setOpen(open) {
    details.classList.toggle('open', open);
    toggle.ariaExpanded = String(open);
  }
  /** @param {KeyboardEvent} event */
  function closeOnEscape(event) {
    if (event.key !== 'Escape' || !isOpen()) return;
    event.stopPropagation();
    setOpen(false);
    toggle.focus();
  }
  details.addEventListener('keydown', closeOnEscape);
  toggle.addEventListener('keydown', closeOnEscape);
  covered.addEventListener('focusin', () => setOpen(false));
  setOpen(false);
  return toggle;
}
