// Decides, for the whole document, which presses count. A finger aims at what was on the screen a moment
// ago, so a button must have been in its place long enough to be seen, and a double tap is one press.

const SEEN_MS = 350;
const DOUBLE_MS = 500;
const DOUBLE_PX = 24;

/** A press on one of these is undone by the next. */
const LIGHT = '[data-light], [aria-expanded], [aria-pressed], summary, input, select, textarea';
/** `data-row` names what a control is about, in place of its words. A link is guarded only if it has one. */
const GUARDED = `button:not(${LIGHT}), a[data-row]`;

/** @typedef {{x: number, y: number}} Point */

/** The buttons in view: where each is, what it says, and since when. */
const places = /** @type {Map<Element, Point & {label: string, since: number}>} */ (new Map());

/** @type {Point & {at: number, control?: Element}} */
let last = { x: 0, y: 0, at: -Infinity };
let isWatching = false;

/** Returns the button's place, which is new if it has moved or changed. @param {Element} button */
function measure(button) {
  const { x, y, width, height } = button.getBoundingClientRect();
  const label = button.getAttribute('data-row') ?? `${button.ariaLabel} ${button.textContent}`;
  const old = places.get(button);
  if (old?.label === label && Math.abs(old.x - x) <= width / 4 && Math.abs(old.y - y) <= height / 4) return old;
  const place = { x, y, label, since: performance.now() };
  places.set(button, place);
  return place;
}

/** Measures in each frame until nothing has moved for a while, since a transition gives no sign of its steps. */
function watch() {
  if (isWatching) return;
  isWatching = true;
  requestAnimationFrame(() => {
    isWatching = false;
    const times = [...places.keys()].map((button) => measure(button).since);
    if (times.some((since) => performance.now() - since < SEEN_MS)) watch();
  });
}

/** @param {Element} control @param {number} at */
const isUnseen = (control, at) => control.matches(GUARDED) && at - measure(control).since < SEEN_MS;

/** @param {Element} control @param {Point} point @param {number} at */
function isSecondTap(control, { x, y }, at) {
  if (control === last.control && control.matches(LIGHT)) return false;
  return at - last.at < DOUBLE_MS && Math.hypot(x - last.x, y - last.y) < DOUBLE_PX;
}

/** @param {Element} target */
function controlOf(target) {
  const control = target.closest(`button, a[href], label, ${LIGHT}`);
  return control instanceof HTMLLabelElement ? control.control : control;
}

/** @param {MouseEvent} event */
function judge(event) {
  // A key, a screen reader or a script names its control, and cannot miss.
  if (!event.isTrusted || event.detail === 0 || !(event.target instanceof Element)) return;
  const control = controlOf(event.target);
  if (!control) return;
  const at = event.timeStamp;
  const point = { x: event.clientX, y: event.clientY };
  if (isSecondTap(control, point, at)) {
    last.at = at;
  } else if (isUnseen(control, at)) {
    control.animate({ opacity: [1, 0.35, 1] }, SEEN_MS);
  } else {
    last = { ...point, at, control };
    return;
  }
  event.preventDefault();
  event.stopImmediatePropagation();
}

/**
 * A held Enter would press whatever takes the focus next, and Enter on a choice would send its form half done.
 * @param {KeyboardEvent} event
 */
function judgeEnter(event) {
  const { key, repeat, target } = event;
  if (key !== 'Enter' || !(target instanceof Element)) return;
  if (!target.matches(repeat ? ':not(textarea)' : '[type=radio], [type=checkbox]')) return;
  if (!repeat && target instanceof HTMLElement) target.click();
  event.preventDefault();
  event.stopImmediatePropagation();
}

/** @param {NodeList} nodes */
const buttonsIn = (nodes) =>
  [...nodes].flatMap((node) =>
    node instanceof Element ? (node.matches(GUARDED) ? [node] : [...node.querySelectorAll(GUARDED)]) : [],
  );

const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting && target.isConnected) measure(target);
    else places.delete(target);
  }
  watch();
});

new MutationObserver((records) => {
  for (const { addedNodes, removedNodes } of records) {
    for (const button of buttonsIn(addedNodes)) inView.observe(button);
    for (const button of buttonsIn(removedNodes).filter(({ isConnected }) => !isConnected)) {
      inView.unobserve(button);
      places.delete(button);
    }
  }
  watch();
}).observe(document, { subtree: true, childList: true, attributes: true, characterData: true });

for (const type of ['scroll', 'input', 'load', 'focusin', 'transitionend'])
  document.addEventListener(type, watch, true);
addEventListener('resize', watch);
addEventListener('click', judge, true);
addEventListener('keydown', judgeEnter, true);
