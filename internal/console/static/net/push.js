// Keeps this browser subscribed to the daemon's notices, for as long as its user wants them.

import { load, save } from '../lib/saved.js';
import { Signal } from '../lib/signal.js';
import { inbox } from '../state/inbox.js';
import { change, currentLogin, get } from './api.js';

const WORKER = 'sw.js';
const SUBSCRIPTIONS = 'push/subscriptions';
const SUBSCRIBE_MS = 20_000;

/** @type {Api.PushChoice} */
export const USUAL_CHOICE = { events: ['needs_you', 'completed', 'failed'], details: false };

/** What the daemon sends this browser: null for nothing, and undefined until it has said. */
export const subscribed = new Signal(/** @type {Api.PushChoice | null | undefined} */ (undefined));

// The page's one policy is made at once, so that no other code can take its name.
const workerAddress = window.trustedTypes?.createPolicy('service-worker', { createScriptURL: () => WORKER });

const isInstalled = () => matchMedia('(display-mode: standalone)').matches;

/** Says what keeps this browser from getting notices, if anything does. */
export function obstacle() {
  if (!isSecureContext) return 'They need HTTPS.';
  if (!('serviceWorker' in navigator && 'PushManager' in window && 'Notification' in window)) {
    return 'standalone' in navigator && !isInstalled()
      ? 'On an iPhone or iPad, first choose Share, then Add to Home Screen, and log in there.'
      : 'This browser cannot receive them.';
  }
  return Notification.permission === 'denied' ? 'The browser blocks them. Allow them in its site settings.' : '';
}

async function register() {
  await navigator.serviceWorker.register(workerAddress?.createScriptURL('') ?? WORKER);
  return navigator.serviceWorker.ready;
}

/** Another console on this origin, at a shorter path, may have a worker whose scope covers this one. */
async function registered() {
  const found = await navigator.serviceWorker?.getRegistration();
  return found?.scope === new URL('.', location.href).href ? found : undefined;
}

/** @returns {Promise<Api.PushSubscription | undefined>} */
async function stored() {
  /** @type {Api.PushSubscription[]} */
  const all = await get(SUBSCRIPTIONS);
  return all.find(({ login_id }) => login_id === currentLogin().id);
}

/** @param {string} text in base64url */
const bytesOf = (text) => Uint8Array.from(atob(text.replace(/-/g, '+').replace(/_/g, '/')), (c) => c.charCodeAt(0));

/** @param {Api.PushChoice} choice */
async function subscribe(choice) {
  const [{ pushManager }, { key }, known] = await Promise.all([register(), get('push/key'), stored()]);
  let own = await pushManager.getSubscription();
  // One that the daemon has dropped is dead at the push service, or was made with another key or login.
  if (own && !known) own = await own.unsubscribe().then(() => null);
  own ??= await new Promise((resolve, reject) => {
    const fail = (/** @type {Error} */ { message }) => reject(new Error(`the browser could not subscribe: ${message}`));
    pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: bytesOf(key) }).then(resolve, fail);
    setTimeout(fail, SUBSCRIBE_MS, new Error('its push service does not answer'));
  });
  const { endpoint, keys } = /** @type {PushSubscription} */ (own).toJSON();
  await change('POST', SUBSCRIPTIONS, { endpoint, keys, ...choice });
  save('push', choice);
  subscribed.set(choice);
}

/** All tabs make their changes one at a time, so the last that was asked for holds. @param {() => unknown} work */
const inTurn = (work) => navigator.locks.request(`push ${location.pathname}`, work);

/** Turns notices on, or changes them. Safari asks its user only from within a press. @param {Api.PushChoice} choice */
export async function choose(choice) {
  if ((await Notification.requestPermission()) === 'granted') return inTurn(() => subscribe(choice));
  subscribed.set(null);
  throw new Error('the browser has not allowed notices from this site');
}

export const turnOff = () =>
  inTurn(async () => {
    await change('DELETE', SUBSCRIPTIONS);
    await forgetSubscription();
  });

/** Does the browser's half of turning them off. */
export async function forgetSubscription() {
  save('push', null);
  subscribed.set(null);
  const own = await (await registered())?.pushManager?.getSubscription();
  // It gets nothing more either way.
  own?.unsubscribe().catch(() => {});
}

/** @returns {Promise<Api.PushTrial>} */
export const sendTest = () => change('POST', `${SUBSCRIPTIONS}/test`);

/** Takes back the notices of requests that no longer wait. */
async function closeAnswered() {
  const { requests, more, stale } = inbox.value;
  if (!requests || more || stale || !subscribed.value) return;
  const asOf = Date.now() - 2000;
  for (const notice of (await (await registered())?.getNotifications()) ?? []) {
    const id = /^#\/requests\/(.+)/.exec(notice.data?.open)?.[1];
    if (id && notice.data.shown < asOf && !requests.some((request) => request.id === id)) notice.close();
  }
}

/**
 * Renews the subscription, which the push service or a new login may have ended. A worker has no login to do that with.
 * @param {AbortSignal} until
 */
export function startPush(until) {
  const wanted = load('push', /** @type {Api.PushChoice | null} */ (null));
  if (wanted && !obstacle() && Notification.permission === 'granted') {
    inTurn(() => subscribe(wanted)).catch(async () => subscribed.set((await stored().catch(() => null)) ?? null));
  } else {
    subscribed.set(null);
    if (isInstalled() && 'serviceWorker' in navigator) register().catch(console.warn);
  }
  inbox.listen(until, closeAnswered);
  subscribed.listen(until, closeAnswered);
}

navigator.serviceWorker?.addEventListener('message', ({ data }) => (location.hash = data.open));
navigator.serviceWorker?.startMessages();
