// Styles: css/text.css

import { h } from '../lib/dom.js';

const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))/g;
/** Controls and formatting characters, but for the joiners that emoji and some scripts need. */
const HIDDEN = /((?![\t\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;

/**
 * A program's output as a terminal would leave it: no colours, and a progress bar's last state.
 * @param {string} text
 */
export function terminalText(text) {
  return text
    .replace(ESCAPE_SEQUENCE, '')
    .split('\n')
    .map((line) => line.replace(/\r$/, '').split('\r').pop())
    .join('\n');
}

/**
 * Spells out the characters that hide or reorder text, with which a command
 * could look like another.
 * @param {string} text
 * @returns {(string | HTMLElement)[]}
 */
export function revealed(text) {
  return text.split(HIDDEN).map((part, i) => (i % 2 === 0 ? part : spelled(part)));
}

/** @param {string} character */
function spelled(character) {
  const code = character.codePointAt(0) ?? 0;
  return h('span.hidden-character', `U+${code.toString(16).toUpperCase().padStart(4, '0')}`);
}
