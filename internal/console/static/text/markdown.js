// Markdown as DOM nodes. HTML in it stays text, and an image becomes a link.
//
// Nothing that was written is dropped. A token is formatted only if `isWhole` finds that its source is its content
// and the marks of its kind. Any other is shown as it is written.

import { arrange, h } from '../lib/dom.js';
import { copyButton } from '../ui/parts.js';
import { diffView } from './diff.js';
import { decoded } from './entities.js';
import { highlight } from './highlight.js';
import { ITEM_MARK, isWhole, lex, looksLikeCode, sourceOf } from './lexer.js';
import { revealed } from './plain.js';

/** @import { Token } from '../third_party/marked.js' */

/** @typedef {Node | string | (Node | string)[]} View */

const BLOCKS = new Set(['paragraph', 'heading', 'blockquote', 'list', 'code', 'table', 'hr', 'def']);

/** @param {string} code @param {string} info all that follows the opening fence */
function codeBlock(code, info) {
  if (/^(diff|patch)$/.test(info)) return diffView(code);
  return h(
    'figure.code',
    h(
      'figcaption',
      h('span', revealed(info || 'text')),
      copyButton('Copy the code', () => code),
    ),
    h('pre', { tabindex: 0 }, h('code', highlight(code, info.split(/[\s:]/)[0]))),
  );
}

/** @param {Token & {type: 'table'}} token */
function table({ header, rows }) {
  /** @param {'th' | 'td'} tag @param {typeof header} cells */
  const row = (tag, cells) =>
    h(
      'tr',
      cells.map((cell) => h(tag, { class: cell.align ?? undefined }, nodes(cell.tokens))),
    );
  return h(
    'div.table',
    { tabindex: 0 },
    h(
      'table',
      h('thead', row('th', header)),
      h(
        'tbody',
        rows.map((cells) => row('td', cells)),
      ),
    ),
  );
}

/** An item keeps the number that it was given, and a plus its sign. @param {Token & {tokens: Token[]}} item */
function listItem({ raw, tokens }) {
  const element = h('li', nodes(tokens));
  const mark = ITEM_MARK.exec(raw)?.[1] ?? '';
  if (/[\d+]/.test(mark)) element.style.listStyleType = `"${mark} "`;
  return element;
}

/**
 * @param {Token[]} tokens
 * @param {string} [outside] the characters around marks that enclose them, and are shown
 * @returns {(Node | string)[]}
 */
const nodes = (tokens, outside = '') =>
  tokens.flatMap((token, i) =>
    node(token, outside + (tokens[i - 1]?.raw.at(-1) ?? '') + (tokens[i + 1]?.raw[0] ?? '')),
  );

/** @param {Token} token @param {string} [around] the characters before and after it @returns {View} */
function node(token, around = '') {
  if (BLOCKS.has(token.type) || (token.type === 'html' && token.block)) {
    return isWhole(token) ? formatted(token) : h('p.verbatim', token.raw.trimEnd());
  }
  if (token.type === 'text' || !('tokens' in token)) {
    return isWhole(token) ? formatted(token) : h('span.verbatim', token.raw);
  }
  // Only an absolute web or mail address makes a link.
  const isMarkup = 'href' in token ? /^(https?:\/\/|mailto:)/i.test(token.href) : !looksLikeCode(token, around);
  if (isMarkup && isWhole(token)) return formatted(token);
  const content = sourceOf(token.tokens);
  const at = token.raw.indexOf(content, 1);
  if (at < 0 || ('autolink' in token && token.autolink)) return token.raw;
  const [before, after] = [token.raw.slice(0, at), token.raw.slice(at + content.length)];
  const inner = nodes(token.tokens, 'href' in token ? '' : around);
  return [before, ...(isMarkup && 'href' in token ? [link(token.href, inner)] : inner), after];
}

/** @param {string} href @param {(Node | string)[]} label */
const link = (href, label) => h('a', { href, title: href, target: '_blank', rel: 'noopener noreferrer' }, label);

/** @param {Token} token @returns {View} */
function formatted(token) {
  switch (token.type) {
    case 'space':
      return [];
    case 'hr':
    case 'br':
      return h(token.type);
    case 'paragraph':
      return h('p', nodes(token.tokens));
    case 'blockquote':
    case 'strong':
    case 'em':
    case 'del':
      return h(token.type, nodes(token.tokens));
    case 'heading':
      return h(token.depth <= 2 ? 'h2' : 'h3', {}, nodes(token.tokens));
    case 'code':
      return codeBlock(token.text, token.lang ?? '');
    case 'codespan':
      return h('code', revealed(token.text));
    case 'list':
      return h(token.ordered ? 'ol' : 'ul', {}, token.items.map(listItem));
    case 'checkbox':
      return h('input', { type: 'checkbox', disabled: true, checked: token.checked, 'aria-label': 'Done' });
    case 'table':
      return table(token);
    case 'link':
      if (token.autolink) return link(token.href, [sourceOf(token.tokens)]);
      return link(decoded(token.href), token.tokens.length > 0 ? nodes(token.tokens) : [token.href]);
    case 'image':
      return link(decoded(token.href), ['[image: ', ...(token.text ? nodes(token.tokens) : ['not loaded']), ']']);
    case 'text':
      return token.tokens ? nodes(token.tokens) : decoded(token.raw);
    case 'escape':
      return token.text;
    default:
      return token.raw;
  }
}

/** Returns a view of a text that grows at its end, and the function that updates it. */
export function markdownView() {
  const element = h('div.markdown');
  /** @type {{raw: string, view?: Element}[]} */
  let blocks = [];
  let source = '';

  /** @param {string} text @param {boolean} final */
  function update(text, final) {
    text = text.replace(/\r\n?/g, '\n');
    // New text can change only the last blocks. The end reads all again, for links defined late.
    const kept = !final && text.startsWith(source) ? blocks.slice(0, -3) : [];
    const offset = kept.reduce((sum, block) => sum + block.raw.length, 0);
    const tokens = lex(text.slice(offset));
    const reusable = !tokens.some((token) => token.type === 'def');
    blocks = kept.concat(
      tokens.map((token, i) => {
        const old = blocks[kept.length + i];
        if (reusable && old?.raw === token.raw) return old;
        const view = node(token);
        return {
          raw: token.raw,
          view: view instanceof Element ? view : [view].flat().length > 0 ? h('p', view) : undefined,
        };
      }),
    );
    // The offsets hold only if the lexer has accounted for every character.
    source = tokens.reduce((sum, token) => sum + token.raw.length, offset) === text.length ? text : '\0';
    arrange(
      element,
      blocks.flatMap((block) => block.view ?? []),
    );
  }
  return { element, update };
}
