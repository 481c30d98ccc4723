import { get } from '../net/api.js';
import { threadLive } from './thread-live.js';

/** @import { Conversation } from './conversation.js' */

/** A job's end is no event, so the list is asked for while one runs. */
const POLL_MS = 3000;

/** A thread's jobs, and those of its child agents. @param {AbortSignal} until @param {Conversation} conversation */
export function liveJobs(until, conversation) {
  /** @returns {Promise<Api.Job[]>} */
  const load = () => get(`${conversation.path}/jobs`);
  const live = threadLive(conversation, load, { after: (item) => item.kind === 'command_execution', gap: 1000 });
  let timer = 0;
  live.watch(until, ({ value, error }) => {
    clearTimeout(timer);
    if (error || !value?.some((job) => job.status === 'running')) return;
    timer = setTimeout(() => document.hidden || live.reload(), POLL_MS);
  });
  return live;
}
