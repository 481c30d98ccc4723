// The service worker shows notices, opens what they are about, and stands in for a daemon that cannot be reached.
// It caches nothing.

/** @type {Background.Scope} */
const worker = /** @type {never} */ (self);
const HOME = new URL(worker.registration.scope);

const UNREACHABLE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Cannot be reached · holdfast</title>
<style>
body { display: grid; place-items: center; min-height: 100dvh; margin: 0; font: 15px/1.5 system-ui, sans-serif;
  background: light-dark(#fbfaf7, #121615); color: light-dark(#1d2523, #e6eae8); text-align: center;
  text-wrap: balance }
main { max-width: 340px; padding: 24px }
h1 { font-size: 22px; letter-spacing: -0.025em }
p { color: light-dark(#626b67, #97a29e) }
</style>
<main>
<h1>holdfast cannot be reached</h1>
<p>Check this device’s network or VPN, and that the daemon is running.</p>
<p>This page opens the console as soon as it can.</p>
</main>
<script>
navigator.serviceWorker.onmessage = ({ data }) => (location.hash = data.open);
const probe = () => fetch('./', { cache: 'no-store', signal: AbortSignal.timeout(10000) })
  .then(({ status }) => status < 500, () => false).then((up) => (up ? location.reload() : setTimeout(probe, 2000)));
setTimeout(probe, 1000);
</script>`;

/** @param {string} address */
const isConsole = (address) => new URL(address).pathname === HOME.pathname;

async function windows() {
  const all = await worker.clients.matchAll({ type: 'window', includeUncontrolled: true });
  return all.filter(({ url }) => isConsole(url));
}

/** @param {Background.Message} message */
async function show({ id, tag, title, body, open, at }) {
  // Safari ends a subscription whose messages show nothing, so there a notice is shown even to one who is looking.
  const isWatched = (await windows()).some(({ focused, url }) => focused && new URL(url).hash === `#/threads/${tag}`);
  if (isWatched && /Chrome\/|Firefox\//.test(navigator.userAgent)) return;
  const earlier = await worker.registration.getNotifications({ tag });
  const options = {
    body,
    tag,
    timestamp: at,
    renotify: !earlier.some(({ data }) => data?.id === id),
    icon: 'console/icons/192.png',
    badge: 'console/icons/badge.png',
    data: { id, open, shown: Date.now() },
  };
  await worker.registration.showNotification(title, options);
}

/** @param {string} open */
async function lead(open) {
  const [shown] = await windows();
  if (!shown) return worker.clients.openWindow(HOME + open);
  shown.postMessage({ open });
  return shown.focus();
}

/** @param {Request} request */
async function page(request) {
  const answer = await fetch(request).catch(() => undefined);
  if (answer && answer.status < 500) return answer;
  return new Response(UNREACHABLE, { status: 503, headers: { 'Content-Type': 'text/html; charset=utf-8' } });
}

worker.addEventListener('install', () => worker.skipWaiting());
worker.addEventListener('push', (event) => event.waitUntil(show(event.data.json())));
worker.addEventListener('notificationclick', (event) => {
  event.notification.close();
  event.waitUntil(lead(event.notification.data.open));
});
worker.addEventListener('fetch', (event) => {
  if (event.request.mode === 'navigate' && isConsole(event.request.url)) event.respondWith(page(event.request));
});
