import { loadDraft, saveDraft } from '../lib/saved.js';
import { Signal } from '../lib/signal.js';
import { change, codeOf, newKey } from '../net/api.js';

/** Names the thread whose draft has been changed from outside its message box. */
export const offered = new Signal('');

/** Puts text in a thread's message box, after what is there. @param {string} id @param {string} text */
export function offerPrompt(id, text) {
  saveDraft(id, [loadDraft(id), text].filter((part) => part.trim()).join('\n\n'));
  offered.set(id);
}

/** @param {string} id @param {string} turn */
export const stopTurn = (id, turn) => change('POST', `threads/${id}/turns/${turn}/interrupt`);

/**
 * Reports false if the turn has ended or takes no steer, as a compaction does not.
 * @param {Api.Turn} turn
 * @param {string} prompt
 * @param {string} key
 */
async function trySteering(turn, prompt, key) {
  try {
    await change('POST', `threads/${turn.thread_id}/turns/${turn.id}/steer`, { prompt }, key);
    return true;
  } catch (error) {
    if (['turn_not_active', 'conflict'].includes(codeOf(error))) return false;
    throw error;
  }
}

/**
 * Sends a prompt: as a steer if a turn is given, and otherwise as the next turn. Its key is kept until
 * the daemon has answered, so sending it again after a lost connection, or even a reload, cannot double it.
 * @param {string} id
 * @param {string} prompt
 * @param {{steered?: Api.Turn, files?: {id: string}[]}} [options] a steer takes no files, so with any it is queued
 */
export async function submitPrompt(id, prompt, { steered, files = [] } = {}) {
  const body = { prompt, queue: true, files: files.length > 0 ? files : undefined };
  const unanswered = loadDraft(`${id}:sent`, { request: '', key: '' });
  const request = JSON.stringify(body);
  const key = unanswered.request === request ? unanswered.key : newKey();
  saveDraft(`${id}:sent`, { request, key });
  try {
    const taken = steered && !body.files && (await trySteering(steered, prompt, key));
    if (!taken) await change('POST', `threads/${id}/turns`, body, key);
  } catch (error) {
    // This says that an earlier attempt got through, by the other route.
    if (codeOf(error) !== 'idempotency_key_reused') throw error;
  }
  forgetKey(id);
}

/** A prompt that is typed anew is another, even in the same words. @param {string} id */
export const forgetKey = (id) => saveDraft(`${id}:sent`, '');
