// What the kinds of card share.

import { h } from '../../lib/dom.js';
import { keepDraft } from '../../lib/saved.js';

/**
 * A field for an answer's text, which outlives the page.
 * @param {string} name
 * @param {string} label
 */
export const draftField = (name, label) =>
  keepDraft(h('textarea', { rows: 1, placeholder: label, 'aria-label': label }), name);

/** Stands in for the controls that a login may not use. */
export const onlooker = () => h('p.onlooker', 'This waits for someone else: your login cannot answer it.');
