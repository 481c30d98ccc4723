// Reads Markdown into tokens, within bounds, and says which of a token's characters are markup.

import { Lexer, Tokenizer } from '../third_party/marked.js';

/** @import { Token } from '../third_party/marked.js' */

// Some input takes the lexer quadratic time. Past these bounds, text is shown as it is.
const MAX_TEXT = 200_000;
const MAX_INLINE = 8000;
const MAX_LEXING_MS = 1000;
const WIDE_TABLE = /(?:\|[ :-]+){64}/;

/** @param {string} text @param {boolean} block @returns {Token} */
const verbatim = (text, block) => ({ type: 'html', raw: text, text, block });

class BoundedLexer extends Lexer {
  deadline = performance.now() + MAX_LEXING_MS;

  /** @override @param {string} source @param {Token[]} into @returns {Token[]} */
  inlineTokens(source, into = []) {
    if (source.length <= MAX_INLINE && performance.now() < this.deadline) return super.inlineTokens(source, into);
    into.push(verbatim(source, false));
    return into;
  }
}

const CELL = /\|((?:\\.|[^|])*)/g;
const CELL_WITH_CODE = /\|((?:\\.|``.*?``|`[^`]*`|[^|])*)/g;

/** @param {string} line @param {RegExp} cell */
function cellsOf(line, cell) {
  const cells = [...line.trim().replace(/^\|?/, '|').matchAll(cell)].map((match) => match[1].trim());
  return cells.at(-1) ? cells : cells.slice(0, -1);
}

/** Keeps the cells that a row has beyond its header's, which GitHub drops. A bar in code is then no border. */
class WholeRows extends Tokenizer {
  /** @override @param {string} source */
  table(source) {
    const table = super.table(source);
    if (!table) return table;
    const { header, raw } = table;
    for (const [i, line] of raw.split('\n').slice(2).entries()) {
      if (cellsOf(line, CELL).length <= header.length) continue;
      table.rows[i] = cellsOf(line, CELL_WITH_CODE).map((text, column) => ({
        tokens: this.lexer.inline(text.replaceAll('\\|', '|')),
        align: header[column]?.align,
      }));
    }
    return table;
  }
}

/** Returns blocks whose sources make up the whole text. @param {string} text */
export function lex(text) {
  try {
    if (text.length <= MAX_TEXT && !WIDE_TABLE.test(text)) {
      const tokens = new BoundedLexer({ gfm: true, breaks: true, tokenizer: new WholeRows() }).lex(text);
      if (alike(text, sourceOf(tokens))) return tokens;
    }
  } catch {
    // It is nested too deeply.
  }
  return [verbatim(text, true)];
}

/** @param {Token[]} tokens */
export const sourceOf = (tokens) => tokens.map(({ raw }) => raw).join('');

/** @param {string} a @param {string} b */
const alike = (a, b) => a === b || a.replace(/\s+/g, '') === b.replace(/\s+/g, '');

export const ITEM_MARK = /^\s*(\d+[.)]|[-*+])/;

/**
 * Reports whether a token's source is its content and the marks of its kind, and nothing more. These are all the
 * characters that may go unshown. White space is layout.
 * @param {Token} token
 */
export function isWhole(token) {
  /** @param {RegExp} marks @param {string | Token[]} content @param {string} [kept] */
  const is = (marks, content, kept = '') =>
    alike(token.raw.replace(marks, kept), typeof content === 'string' ? content : sourceOf(content));
  switch (token.type) {
    case 'space':
    case 'br':
      return alike(token.raw, '');
    case 'hr':
      return is(/[-*_]/g, '');
    case 'paragraph':
    case 'text':
      return !token.tokens || alike(token.raw, sourceOf(token.tokens));
    case 'heading':
      return is(/\n./.test(token.raw) ? /\n *[=-]+\s*$/ : /^ *#+|\s#+\s*$/g, token.tokens);
    case 'blockquote':
      // Neither ">= 5" nor ">>> x" is a quotation.
      return /^ *>(\s|$)/.test(token.raw) && is(/^ *>/gm, token.tokens);
    case 'list':
      return alike(token.raw, sourceOf(token.items)) && token.items.every(isWhole);
    case 'list_item':
      return is(ITEM_MARK, token.tokens);
    case 'checkbox':
      return is(/\[[ x]\]/i, '');
    case 'code':
      return is(/^ {0,3}(`{3,}|~{3,})([^]*?)(?:\n {0,3}\1[`~]*\s*)?$/, (token.lang ?? '') + token.text, '$2');
    case 'table': {
      const lines = token.raw.split('\n').filter((line, i) => i !== 1 || /[^-:|\s]/.test(line));
      const cells = [token.header, ...token.rows].flat().map(({ tokens }) => sourceOf(tokens));
      return alike(lines.join('\n').replace(/\\?\|/g, ''), cells.join('\n').replace(/\\?\|/g, ''));
    }
    case 'codespan':
      return is(/^(`+)([^]*)\1$/, token.text, '$2');
    case 'escape':
      // Any other backslash is more likely part of a path, a pattern or a formula.
      return is(/^\\(?=[*_`~|#<>])/, token.text);
    case 'em':
      return is(/^([*_])([^]*)\1$/, token.tokens, '$2');
    case 'strong':
      return is(/^(\*\*|__)([^]*)\1$/, token.tokens, '$2');
    case 'del':
      return is(/^~~([^]*)~~$/, token.tokens, '$1');
    case 'link':
    case 'image': {
      const label = sourceOf(token.tokens);
      const forms = ['', '[]', `(${token.href})`, `(<${token.href}>)`].map((end) => `[${label}]${end}`);
      const raw = token.type === 'image' ? token.raw.slice(1) : token.raw;
      // A reference's name is shown where it is defined.
      const isReference = raw.startsWith(`[${label}][`) && raw.endsWith(']');
      return isReference || [label, `<${label}>`, ...forms].some((form) => alike(raw, form));
    }
    default:
      return false;
  }
}

/**
 * Reports whether what Markdown takes for marks is more likely code, as in 2*3*4, count(*) and __init__.
 * @param {Token & {tokens: Token[]}} token
 * @param {string} around the characters before and after it
 */
export function looksLikeCode({ type, raw, tokens }, around) {
  const isGlob = /^[).,/][^]*[(/.]$/.test(sourceOf(tokens)) || (type === 'em' && around.includes('/'));
  return isGlob || /[A-Za-z\d]/.test(around) || /^__\S+__$/.test(raw);
}
