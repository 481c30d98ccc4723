// The files of a review, and their index.

import { arrange, fill, h } from '../../lib/dom.js';
import { baseName, plural } from '../../lib/format.js';
import { diffStat } from '../../text/diff.js';
import { revealed } from '../../text/plain.js';
import { button } from '../../ui/parts.js';
import { LARGE, fileView } from './file.js';

/** @import { Comments } from './comments.js' */
/** @import { FileView } from './file.js' */
/** @import { Change } from './load.js' */

const FILES_AT_ONCE = 500;
/** Past so many lines, files start folded. */
const MAX_UNFOLDED = 20_000;
/** Lines are made for so long at a time, which keeps the page answering. */
const SLICE_MS = 12;

/**
 * @param {AbortSignal} until
 * @param {string} id of the thread
 * @param {Comments | undefined} comments
 * @param {(path: string) => boolean} isLinked says if a path can be opened in the workspace
 */
export function fileList(until, id, comments, isLinked) {
  const list = h('div.change-list');
  const index = h('ul');
  const unplaced = h('div');
  const elsewhere = h('section.panel.unplaced', { tabindex: -1 }, h('h2', 'Comments on lines that are not shown here'));
  elsewhere.append(unplaced);
  const more = button('Show more files', () => show(all, (room += FILES_AT_ONCE)));
  let room = FILES_AT_ONCE;
  /** @type {Change[]} */
  let all = [];
  /** A file that has not changed keeps its view, by its source. @type {Map<string, FileView & {file: Change}>} */
  let views = new Map();

  /** @param {Change[]} files */
  function show(files, most = room) {
    all = files;
    const shown = files.slice(0, most).map((file) => views.get(file.source)?.file ?? file);
    const wasOpen = new Map([...views.values()].map(({ file, element }) => [file.path, element.open]));
    arrange(unplaced, comments?.place(shown) ?? []);
    let unfolded = 0;
    /** @param {Change} file */
    const viewOf = (file) => {
      const fits = file.lines.length <= LARGE && (unfolded += file.lines.length) <= MAX_UNFOLDED;
      const open = (comments?.lastIn(file) ?? -1) >= 0 || (wasOpen.get(file.path) ?? fits);
      return (
        views.get(file.source) ?? { ...fileView(file, { id, open, comments, isLinked: isLinked(file.path) }), file }
      );
    };
    views = new Map(shown.map((file) => [file.source, viewOf(file)]));
    arrange(
      list,
      [...views.values()].map(({ element }) => element),
    );
    fill(index, [...views.values()].map(indexEntry));
    more.hidden = files.length <= most;
    fill(more, `Show more: ${plural(files.length - most, 'file')} left`);
    drawInSlices(until, [...views.values()]);
  }

  /** @param {boolean} open */
  function unfold(open) {
    for (const { file, element } of views.values()) element.open = open && file.lines.length <= LARGE;
    drawInSlices(until, [...views.values()]);
  }

  /** Returns what puts the file at the top of the screen back there. @param {HTMLElement} scroller */
  function hold(scroller) {
    const edge = scroller.getBoundingClientRect().top;
    const held = [...views.values()].find(({ element }) => element.getBoundingClientRect().bottom > edge);
    const top = held?.element.getBoundingClientRect().top ?? 0;
    return () => {
      const now = [...views.values()].find(({ file }) => file.path === held?.file.path);
      now?.draw();
      if (now && scroller.scrollTop > 0) scroller.scrollTop += now.element.getBoundingClientRect().top - top;
    };
  }
  return { elements: [elsewhere, list, more], index, show, unfold, hold };
}

/** @param {AbortSignal} until @param {FileView[]} views */
function drawInSlices(until, views) {
  const end = performance.now() + SLICE_MS;
  while (views.length > 0 && performance.now() < end) {
    const view = views.shift();
    if (view?.element.open) view.draw();
  }
  if (views.length > 0) setTimeout(() => until.aborted || drawInSlices(until, views));
}

/** @param {FileView & {file: Change}} view */
function indexEntry({ file: { path, status, lines }, element, draw }) {
  function onclick() {
    element.open = true;
    draw();
    element.scrollIntoView();
    element.querySelector('summary')?.focus({ preventScroll: true });
  }
  const folder = path.slice(0, -baseName(path).length - 1);
  return h(
    'li',
    h(
      'button',
      { type: 'button', title: path, 'data-light': true, 'data-status': status, onclick },
      h('span.what', h('span', revealed(baseName(path))), path.includes('/') && h('span.hint', ' ', revealed(folder))),
      lines.length > 0 ? diffStat(lines) : h('span.hint', status),
    ),
  );
}
