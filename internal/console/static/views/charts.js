// Charts are lists, so that a screen reader gets every figure.
// Styles: css/usage.css

import { h } from '../lib/dom.js';

/**
 * A point is `unknown` if its value is only the part that is known.
 * @typedef {{label: string, value: number, text: string, unknown?: boolean, href?: string}} Point
 */

/** @param {string} look @param {number} share from 0 to 1 */
export function sized(look, share) {
  const element = h('span', { class: look });
  element.style.setProperty('--share', String(Math.min(share, 1) || 0));
  return element;
}

/** @param {Point} point @param {number} most */
const bar = (point, most) => [point.value > 0 && sized('bar', point.value / most), point.unknown && h('span.unknown')];

/** The least round number that is no less than n. @param {number} n */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= n) ?? 10) * unit;
}

/** @param {Point[]} points @param {(value: number) => string} tick */
export function columnChart(points, tick) {
  const largest = Math.max(...points.map((point) => point.value));
  const most = largest > 0 ? ceiling(largest) : 0;
  const labelled = [points[0], points[points.length >> 1], points[points.length - 1]];
  return h(
    'div.columns',
    h(
      'div.ticks',
      { 'aria-hidden': 'true' },
      [most, most / 2, 0].map((value) => h('span', most > 0 && tick(value))),
    ),
    h(
      'ol',
      points.map((point) =>
        point.text
          ? h('li', { tabindex: 0 }, bar(point, most), h('span.tip', `${point.label}: ${point.text}`))
          : h('li', { 'aria-hidden': 'true' }),
      ),
    ),
    h(
      'div.labels',
      { 'aria-hidden': 'true' },
      labelled.map((point) => h('span', point.label)),
    ),
  );
}

/** @param {Point[]} points */
export function barChart(points) {
  const most = Math.max(...points.map((point) => point.value));
  return h(
    'ol.bars',
    points.map((point) =>
      h(
        'li',
        h(point.href ? 'a' : 'span', { class: 'name', href: point.href || undefined, title: point.label }, point.label),
        h('span.figure', point.text),
        h('span.track', bar(point, most)),
      ),
    ),
  );
}

/**
 * One figure of a `dl.tiles`.
 * @param {string} name @param {string} value @param {string} remark @param {Node} [gauge]
 */
export const tile = (name, value, remark, gauge) =>
  h('div.panel', h('dt', name), h('dd', h('strong', value), h('span.hint', remark), gauge));
