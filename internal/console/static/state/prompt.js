// A thread's message box: what goes from it to the daemon, and what comes back to it.

import { loadDraft, saveDraft } from '../lib/saved.js';
import { Signal } from '../lib/signal.js';
import { change, codeOf, isRefusal, newKey } from '../net/api.js';
import { toast } from '../ui/notices.js';
import { Attachments } from './attachments.js';

/** Names the thread whose draft has been changed from outside its message box. */
export const offered = new Signal('');

/**
 * Puts a prompt in a thread's message box, after what is there.
 * @param {string} id
 * @param {string} text
 * @param {Api.File[]} [files]
 */
export function offerPrompt(id, text, files = []) {
  saveDraft(id, [loadDraft(id), text].filter((part) => part.trim()).join('\n\n'));
  Attachments.of(id).add(files);
  offered.set(id);
}

/**
 * Sends what is in a thread's message box, and reports whether there was anything.
 * @param {string} id
 * @param {Api.Turn} [steered]
 */
export async function sendDraft(id, steered) {
  const text = loadDraft(id);
  const attached = await Attachments.of(id).ready();
  if (!text.trim() && attached.length === 0) return false;
  const files = attached.map(({ stored }) => ({ id: stored?.id ?? '' }));
  await submitPrompt(id, text.trim() && text, { steered, files });
  // What has come into the box meanwhile stays.
  const now = loadDraft(id);
  saveDraft(id, now.startsWith(text) ? now.slice(text.length).trimStart() : now);
  Attachments.of(id).remove(attached);
  offered.set(id);
  return true;
}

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

/**
 * Only the answer to a stop has the prompts that it takes out of the queue. So the call is kept until it has one.
 * @typedef {{turn: string, route: 'interrupt' | 'cancel', key: string}} Stop
 */

const STOPS = { interrupt: { withdraw_queued: true }, cancel: { expect: { status: 'queued' } } };

/** The keys of those that are on their way. @type {Set<string>} */
const stopping = new Set();

/** @param {string} id */
const unansweredStops = (id) => loadDraft(`${id}:stops`, /** @type {Stop[]} */ ([]));

/** @param {string} id @param {string} turn @param {Stop['route']} route */
async function stop(id, turn, route) {
  const isThis = (/** @type {Stop} */ other) => other.turn === turn && other.route === route;
  const others = () => unansweredStops(id).filter((other) => !isThis(other));
  const key = unansweredStops(id).find(isThis)?.key ?? newKey();
  if (stopping.has(key)) return;
  stopping.add(key);
  saveDraft(`${id}:stops`, [...others(), { turn, route, key }]);
  try {
    /** @type {{withdrawn?: Api.Withdrawn[]}} */
    const { withdrawn = [] } = await change('POST', `threads/${id}/turns/${turn}/${route}`, STOPS[route], key);
    giveBack(id, withdrawn);
    saveDraft(`${id}:stops`, others());
  } catch (error) {
    if (isRefusal(error)) saveDraft(`${id}:stops`, others());
    if (codeOf(error) === 'turn_not_active') throw new Error('that turn had already ended, so nothing was stopped');
    if (codeOf(error) === 'precondition_failed')
      throw new Error('that message has left the queue, and was not stopped');
    throw error;
  } finally {
    stopping.delete(key);
  }
}

/** @param {string} id @param {Api.Withdrawn[]} withdrawn */
function giveBack(id, withdrawn) {
  for (const { prompt, files } of withdrawn) offerPrompt(id, prompt, files);
  if (withdrawn.length > 0) toast('What was queued is back in the thread’s message box.');
  if (withdrawn.some(({ images }) => images)) toast('Images that a program had sent are not.', { failed: true });
}

/** Stops a turn, and takes back those queued behind it, which would start. @param {string} id @param {string} turn */
export const stopTurn = (id, turn) => stop(id, turn, 'interrupt');

/** Takes a turn back if it is still queued. @param {string} id @param {string} turn */
export const withdrawTurn = (id, turn) => stop(id, turn, 'cancel');

/**
 * Asks again for the answers that were lost, once asking can stop nothing that still runs.
 * @param {string} id
 * @param {(turn: string) => boolean} isOver
 */
export function claimWithdrawn(id, isOver) {
  for (const { turn, route } of unansweredStops(id)) {
    // The person was told of the first failure.
    if (isOver(turn)) stop(id, turn, route).catch(() => {});
  }
}
