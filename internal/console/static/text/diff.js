// How a diff looks: on a card, in a message and in a review.
// Styles: css/diff.css

import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { highlight } from './highlight.js';
import { parsePatches } from './patch.js';
import { revealed } from './plain.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Line, Patch } from './patch.js' */

const FIRST_LINES = 80;
const MORE_LINES = 2000;
const MAX_FILES = 100;
/** Longer lines are not compared word by word. */
const MAX_COMPARED = 1000;

const WORDS = /[\p{L}\p{M}\p{N}_]+|[^]/gu;
const UNSEEN = /^[\s\p{Default_Ignorable_Code_Point}]+$/u;

/** Counts the lines that come and go. @param {string | Line[]} diff */
export function diffStat(diff) {
  const lines = typeof diff === 'string' ? parsePatches(diff).flatMap((patch) => patch.lines) : diff;
  const count = (/** @type {Line['kind']} */ kind) => lines.filter((line) => line.kind === kind).length;
  return h('span.diff-stat', h('span.added', `+${count('added')}`), h('span.removed', `−${count('removed')}`));
}

/** @param {Line} line */
const hasCR = ({ text }) => text.endsWith('\r');

/** @param {Line} line */
const bare = (line) => (hasCR(line) ? line.text.slice(0, -1) : line.text);

/**
 * Pairs the lines of each run that is replaced by as many others.
 * @param {Line[]} lines
 */
function counterparts(lines) {
  /** @type {Map<Line, Line>} */
  const pairs = new Map();
  const shown = lines.filter((line) => line.kind !== 'note');
  for (const run of shown.reduce((signs, { kind }) => signs + kind[0], '').matchAll(/(r+)(a*)/g)) {
    const size = run[1].length;
    for (let i = run.index; size === run[2].length && i < run.index + size; i++) {
      pairs.set(shown[i], shown[i + size]).set(shown[i + size], shown[i]);
    }
  }
  return pairs;
}

/** Splits a text into the start that it shares with another, what differs, and the end. @param {string[]} texts */
function compared(...texts) {
  const [own, other] = texts.map((text) => text.match(WORDS) ?? []);
  const shorter = Math.min(own.length, other.length);
  let [head, tail] = [0, 0];
  while (head < shorter && own[head] === other[head]) head++;
  while (head + tail < shorter && own.at(-1 - tail) === other.at(-1 - tail)) tail++;
  const end = own.length - tail;
  return [own.slice(0, head), own.slice(head, end), own.slice(end)].map((words) => words.join(''));
}

/** Gives a shape to characters that have none. @param {string} blanks */
function blanksView(blanks) {
  return (blanks.match(/ +|[^]/gu) ?? []).map((run) => {
    if (run[0] === ' ' || run === '\t') return h(run === '\t' ? 'span.diff-tab' : 'span.diff-spaces', run);
    return h('span.hidden-character', `U+${run.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`);
  });
}

/** @param {Line} line @param {Line | undefined} other @param {string} language @returns {Child[]} */
function changedText(line, other, language) {
  const text = bare(line);
  const plain = (/** @type {string} */ part) => highlight(part, language);
  const ending = (/** @type {string} */ part) => {
    const kept = part.trimEnd();
    return [...plain(kept), ...blanksView(part.slice(kept.length, kept.length + MAX_COMPARED))].concat(
      part.slice(kept.length + MAX_COMPARED),
    );
  };
  if (!other || text.length + other.text.length > 2 * MAX_COMPARED) return ending(text);
  const [head, middle, tail] = compared(text, bare(other));
  if (!middle) return ending(text);
  const rest = UNSEEN.test(middle) ? '' : head.trim() ? middle : middle.trimStart();
  const differing = [...blanksView(middle.slice(0, middle.length - rest.length)), ...(tail ? plain : ending)(rest)];
  const isAlike = !rest || (head + tail).trim();
  return [...plain(head), h(isAlike ? 'span.diff-word' : 'span', differing), ...ending(tail)];
}

/** @param {Line} line @param {Line | undefined} other @param {string} language */
function lineView(line, other, language) {
  const { kind, before, after } = line;
  const isChanged = kind === 'added' || kind === 'removed';
  const text = isChanged ? changedText(line, other, language) : highlight(bare(line), kind === 'same' ? language : '');
  return h(
    'div',
    { class: `diff-line ${kind}` },
    h('span.diff-number.before', { 'aria-hidden': 'true' }, String(before ?? '')),
    h('span.diff-number.after', { 'aria-hidden': 'true' }, String(after ?? '')),
    h('span.diff-sign', kind === 'added' ? '+' : kind === 'removed' ? '−' : ''),
    h(kind === 'added' ? 'ins' : kind === 'removed' ? 'del' : 'span', text, hasCR(line) && h('span.diff-end', 'CRLF')),
  );
}

/** Says what a reader would otherwise have to spot. @param {Line[]} lines */
function endingsRemark(lines) {
  const [before, after] = ['removed', 'added'].map((kind) => [
    ...new Set(lines.filter((line) => line.kind === kind).map((line) => (hasCR(line) ? 'CRLF' : 'LF'))),
  ]);
  const differ = before.length === 1 && after.length === 1 && before[0] !== after[0];
  const lacksNewline = lines.some((line) => line.kind === 'note' && line.text[0] === '\\');
  return differ && !lacksNewline && `Line endings change from ${before[0]} to ${after[0]}.`;
}

/** @param {Child} text */
const remark = (text) => text && h('p.diff-remark', text);

/**
 * A patch's lines, below whatever must be known before they are read.
 * @param {Pick<Patch, 'path' | 'cut' | 'lines'>} patch
 * @param {{first?: number, each?: (element: HTMLElement, line: Line) => void}} [options] each follows a line's drawing
 */
export function patchBody({ path, cut, lines }, { first = FIRST_LINES, each } = {}) {
  const language = path.split(/[./]/).pop() ?? '';
  const pairs = counterparts(lines);
  const body = h('div.diff-lines', { hidden: lines.length === 0 });
  const highest = lines.reduce((most, { before = 0, after = 0 }) => Math.max(most, before, after), 0);
  body.style.setProperty('--digits', String(highest && Math.max(String(highest).length, 3) + 1));
  const folded = h('p.diff-remark');
  const more = h('button.diff-more', { type: 'button', onclick: () => show(MORE_LINES) });
  let shown = 0;
  /** @param {number} n */
  function show(n) {
    for (const line of lines.slice(shown, shown + n)) {
      const element = body.appendChild(lineView(line, pairs.get(line), language));
      each?.(element, line);
    }
    shown = Math.min(shown + n, lines.length);
    folded.textContent = `Only the first ${shown.toLocaleString('en')} of ${plural(lines.length, 'line')} are shown.`;
    more.textContent = `Show ${plural(Math.min(lines.length - shown, MORE_LINES), 'more line')}`;
    if (shown < lines.length) return;
    if (document.activeElement === more) Object.assign(body, { tabIndex: -1 }).focus({ preventScroll: true });
    for (const element of [folded, more]) element.remove();
  }
  const element = h('div.diff-body', remark(cut), remark(endingsRemark(lines)), folded, body, more);
  show(first);
  return element;
}

/** @param {Pick<Patch, 'path' | 'from'>} patch */
export const patchName = ({ path, from }) => h('span.diff-name', from && [...revealed(from), ' → '], revealed(path));

/**
 * @param {string} diff
 * @param {{titled?: boolean, cut?: boolean | string}} [options] The name of a diff's only file is left out
 *   unless titled. cut says that the diff ends early, if it does not say so itself.
 */
export function diffView(diff, { titled = true, cut = false } = {}) {
  const patches = parsePatches(diff);
  const isNamed = titled || patches.length > 1;
  /** @param {Patch} patch */
  const figure = (patch) =>
    h(
      'figure.code.diff',
      isNamed && patch.path && h('figcaption', patchName(patch), statusTag(patch), diffStat(patch.lines)),
      patchBody(patch),
    );
  const rest = patches.slice(MAX_FILES);
  const more = h('button.diff-more', { type: 'button' }, `Show ${plural(rest.length, 'more file')}`);
  more.addEventListener('click', () => more.replaceWith(...rest.map(figure)));
  // A cut in a later file is as far from the top as the end is.
  const why = cut || patches.slice(1).some((patch) => patch.cut);
  return h(
    'div.diffs',
    remark(why === true ? 'This diff is cut: it does not show the whole change.' : why),
    remark(rest.length > 0 && `Only the first ${MAX_FILES} of ${plural(patches.length, 'file')} are shown.`),
    patches.slice(0, MAX_FILES).map(figure),
    rest.length > 0 && more,
  );
}

/** @param {Pick<Patch, 'status'>} patch */
export const statusTag = ({ status }) => status !== 'modified' && h('span', { class: `tag ${status}` }, status);
