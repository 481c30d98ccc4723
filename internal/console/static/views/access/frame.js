// What the operator's pages on access have in common.
// Styles: css/records.css

import { address, currentAddress } from '../../lib/address.js';
import { h } from '../../lib/dom.js';
import { accessPages } from '../../routes.js';
import { pageFrame } from '../../ui/parts.js';

/** @import { Child } from '../../lib/dom.js' */

/** Owners and tokens have no events of their own. */
export const POLL_MS = 15_000;

/**
 * A phone's navigation has no room for these pages, so each leads to the others.
 * @param {string} title
 * @param {Child[]} tools
 * @param {Child[]} content
 */
export function accessFrame(title, tools, ...content) {
  const here = `#/${currentAddress().path}`;
  const tabs = accessPages().map(({ href, title: label }) =>
    h('a', { href, 'aria-current': here.startsWith(href) && 'page' }, label),
  );
  return pageFrame(title, tools, h('nav.access-tabs', { 'aria-label': 'Pages on access' }, tabs), ...content);
}

/** @param {string} id */
export const ownerLink = (id) => h('a', { href: address(['owners', id]) }, id);

/** A field for a name that is not prose. @param {Record<string, string | boolean>} attributes */
export const nameInput = (attributes) =>
  h('input', { spellcheck: 'false', autocapitalize: 'off', autocomplete: 'off', ...attributes });
