// One file of a review.

import { address } from '../../lib/address.js';
import { h } from '../../lib/dom.js';
import { plural } from '../../lib/format.js';
import { diffStat, patchBody, patchName, statusTag } from '../../text/diff.js';
import { icon } from '../../ui/icons.js';

/** @import { Line } from '../../text/patch.js' */
/** @import { Comments } from './comments.js' */
/** @import { Change } from './load.js' */

/** A file with more lines starts folded, and shows as many when it is opened. */
export const LARGE = 600;

/** @typedef {{element: HTMLDetailsElement, draw: () => void}} FileView */

/**
 * Its lines are made by `draw`, or when it is unfolded. Until then it holds about their room.
 * @param {Change} file
 * @param {{id: string, open: boolean, comments?: Comments, isLinked: boolean}} options
 * @returns {FileView}
 */
export function fileView(file, { id, open, comments, isLinked }) {
  const { lines, binary } = file;
  const body = h('div.change-body.undrawn');
  body.style.setProperty('--lines', String(Math.min(lines.length, LARGE) + 1));
  const summary = h(
    'summary',
    icon('chevron'),
    patchName(file),
    statusTag(file),
    binary && h('span.tag', 'binary'),
    file.cut ? h('span.tag.cut', 'not all shown') : lines.length > LARGE && h('span.tag', 'large'),
    lines.length > 0 && diffStat(lines),
  );
  const element = h('details.change', { open }, summary, body);
  summary.addEventListener('click', () => {
    draw();
    // Folding a file from its middle would leave the reader far below it.
    if (element.open) requestAnimationFrame(() => element.scrollIntoView({ block: 'nearest' }));
  });

  function draw() {
    if (!body.classList.contains('undrawn')) return;
    body.classList.remove('undrawn');
    const first = Math.max(LARGE, (comments?.lastIn(file) ?? 0) + 1);
    body.append(patchBody(file, { first, each: comments && commenting(file, body, comments) }));
    const href = isLinked && file.status !== 'deleted' && address(['threads', id, 'file', ...file.path.split('/')]);
    const nothing = (binary || (lines.length === 0 && !file.cut)) && whyNoLines(file);
    if (nothing) body.append(h('p.no-lines', nothing, ' ', href && h('a', { href }, 'Open it as it is now')));
  }
  return { element, draw };
}

/** @param {Change} file */
const whyNoLines = ({ binary, status }) =>
  binary ? 'This file is not text.' : status === 'renamed' ? 'Its text is the same.' : 'This file is empty.';

/** @type {Record<string, (rows: HTMLElement[], at: number) => HTMLElement | undefined>} */
const MOVES = {
  ArrowDown: (rows, at) => rows[at + 1],
  ArrowUp: (rows, at) => rows[at - 1],
  Home: (rows) => rows[0],
  End: (rows) => rows.at(-1),
};

/**
 * Makes a file's lines take comments. They are one stop for Tab, and the arrows move among them.
 * @param {Change} file
 * @param {HTMLElement} body
 * @param {Comments} comments
 */
function commenting(file, body, comments) {
  /** @type {Map<HTMLElement, Line>} */
  const lines = new Map();
  /** @type {HTMLElement | undefined} */
  let stop;
  /** @param {Event} event @param {(row: HTMLElement, line: Line) => void} use */
  function onRow({ target }, use) {
    const row = target instanceof Element && target.closest('.diff-line');
    const line = row instanceof HTMLElement && lines.get(row);
    if (line) use(row, line);
  }
  body.addEventListener('click', (event) =>
    onRow(event, (row, line) => getSelection()?.type === 'Range' || comments.open(file, line, row)),
  );
  body.addEventListener('focusin', (event) =>
    onRow(event, (row) => {
      if (stop) stop.tabIndex = -1;
      (stop = row).tabIndex = 0;
    }),
  );
  body.addEventListener('keydown', (event) =>
    onRow(event, (row, line) => {
      const rows = [...lines.keys()];
      if (event.key === 'Enter' || event.key === ' ') comments.open(file, line, row);
      else if (Object.hasOwn(MOVES, event.key)) MOVES[event.key](rows, rows.indexOf(row))?.focus();
      else return;
      event.preventDefault();
    }),
  );
  return (/** @type {HTMLElement} */ row, /** @type {Line} */ line) => {
    if (line.kind === 'hunk' || line.kind === 'note') return;
    lines.set(row, line);
    stop ??= row;
    row.tabIndex = row === stop ? 0 : -1;
    row.setAttribute('role', 'button');
    if (!line.text.trim()) row.ariaLabel = `Blank line ${line.after ?? line.before}`;
    row.after(...comments.editorsOf(line));
  };
}

/** @param {Change[]} files */
export const totals = (files) => [
  h('span', plural(files.length, 'file')),
  diffStat(files.flatMap((file) => file.lines)),
];
