import { get } from '../net/api.js';
import { Live } from '../net/live.js';

/** @import { Conversation } from './conversation.js' */

/** A job's end is no event, so the list is asked for while one runs. */
const POLL_MS = 3000;

/** A thread's jobs, and those of its child agents. @param {AbortSignal} until @param {Conversation} conversation */
export function liveJobs(until, { id, path }) {
  /** @param {Api.Event} event */
  const on = (event) =>
    event.thread_id === id &&
    (event.event === 'item.completed'
      ? event.payload.item.kind === 'command_execution'
      : /^(agent\.|turn\.completed)/.test(event.event));
  /** @type {Live<Api.Job[]>} */
  const live = new Live(until, () => get(`${path}/jobs`), { on, gap: 1000 });
  let timer = 0;
  live.watch(until, ({ value, error }) => {
    clearTimeout(timer);
    if (error || !value?.some((job) => job.status === 'running')) return;
    timer = setTimeout(() => document.hidden || live.reload(), POLL_MS);
  });
  return live;
}
