import { Live } from '../net/live.js';

/** @import { Conversation } from './conversation.js' */

/**
 * Data that a thread's calls change. The feed has no events of items, so the thread's own stream tells of those.
 * @template T
 * @param {Conversation} conversation
 * @param {() => Promise<T>} load
 * @param {{after?: (item: Api.Item) => boolean, gap?: number, every?: number}} occasions after picks the items
 *   whose end may change it, and by default all calls
 */
export function threadLive(conversation, load, { after = (item) => Boolean(item.metadata?.tool_name), ...pace }) {
  /** @param {Api.Event} event */
  const on = (event) => event.thread_id === conversation.id && /^(agent\.|turn\.completed)/.test(event.event);
  const live = new Live(conversation.until, load, { on, ...pace });
  conversation.changes.listen(conversation.until, (event) => {
    const hasEnded = event?.event === 'item.completed' || event?.event === 'item.failed';
    // A snapshot passes over events.
    if (event ? hasEnded && after(event.payload.item) : conversation.activeTurn) live.reload();
  });
  return live;
}
