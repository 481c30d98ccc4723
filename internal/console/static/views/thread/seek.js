// Opens a thread at an item, as a search hit does.

import { toast } from '../../ui/notices.js';

/** @import { Conversation } from '../../state/conversation.js' */

const MAX_MARKS = 200;

/**
 * Loads earlier rows until the item is among them, and reports whether it is.
 * @param {AbortSignal} until
 * @param {Conversation} conversation
 * @param {string} item
 */
export async function reach(until, conversation, item) {
  let before = -1;
  while (!until.aborted && !conversation.rows.has(item) && conversation.hasEarlier && conversation.rows.size > before) {
    before = conversation.rows.size;
    await conversation.loadEarlier();
  }
  if (!until.aborted && !conversation.rows.has(item)) toast('That message could not be found here.', { failed: true });
  return conversation.rows.has(item);
}

/** @param {Element} row @param {string} words */
function matches(row, words) {
  const terms = words.match(/[\p{L}\p{M}\p{N}_]+/gu);
  if (!terms) return [];
  const pattern = new RegExp(terms.join('|'), 'giu');
  const texts = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
  const ranges = [];
  for (let text; (text = texts.nextNode()) && ranges.length < MAX_MARKS;) {
    if (text.parentElement?.closest('.spoken')) continue;
    for (const { index, 0: found } of text.textContent?.matchAll(pattern) ?? []) {
      const range = new Range();
      range.setStart(text, index);
      range.setEnd(text, index + found.length);
      ranges.push(range);
    }
  }
  return ranges.slice(0, MAX_MARKS);
}

/**
 * Unfolds a row, marks the words in it, and puts the first of them in the middle of the screen.
 * @param {HTMLElement} scroller
 * @param {HTMLElement} row
 * @param {string} words
 */
export function showMatch(scroller, row, words) {
  row.querySelector('details')?.setAttribute('open', '');
  /** @type {HTMLElement | null} */ (row.querySelector('.bubble > .diff-more'))?.click();
  row.classList.add('found');
  row.tabIndex = -1;
  const ranges = matches(row, words);
  CSS.highlights?.set('found', new Highlight(...ranges));
  const { top } = (ranges[0] ?? row).getBoundingClientRect();
  scroller.scrollTop += top - scroller.getBoundingClientRect().top - scroller.clientHeight / 3;
  // The page gives the focus to its message box as it opens.
  requestAnimationFrame(() => row.focus({ preventScroll: true }));
}
