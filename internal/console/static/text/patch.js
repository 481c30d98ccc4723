// Reads diffs: git's, and the loose ones that models write. What it cannot place stays, as a note.

/**
 * @typedef {object} Line
 * @property {'added' | 'removed' | 'same' | 'hunk' | 'header' | 'note'} kind A header says what the file's status does.
 * @property {string} text has no sign, and keeps a carriage return
 * @property {number} [before] is its number in the old file, if a hunk has said
 * @property {number} [after] is its number in the new one
 */

/**
 * @typedef {object} Patch
 * @property {string} path
 * @property {string} from is the path before a rename
 * @property {'added' | 'deleted' | 'renamed' | 'modified'} status
 * @property {boolean} binary
 * @property {string} cut says why the lines are not the whole change
 * @property {Line[]} lines
 */

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
const GIT = /^diff --git (?:("(?:\\.|[^"\\])*"|a\/.*?) )("(?:\\.|[^"\\])*"|b\/.*?)\r?$/;
const HEADER = /^(index \w+\.\.|(new|deleted) file mode 100644|(dis)?similarity index |rename (from|to) )/;
const CUT = /^\[(The diff is cut here; it has \d+ bytes|The change is too large to show: .*)\.\]$/;
const MAX_NAMES = 10_000;
const NOWHERE = '/dev/null';
/** @type {Record<string, number>} */
const ESCAPES = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };

/** Git spells the bytes of an unusual name in octal. @param {string} name */
function unquoted(name) {
  if (!/^".*"$/s.test(name)) return name;
  const encoder = new TextEncoder();
  const bytes = [...name.slice(1, -1).matchAll(/\\([0-7]{3})|\\(.)|[^\\]+/gs)].flatMap(([plain, octal, letter]) =>
    octal ? parseInt(octal, 8) : (ESCAPES[letter] ?? [...encoder.encode(letter ?? plain)]),
  );
  return new TextDecoder().decode(new Uint8Array(bytes));
}

/** @param {Patch} patch @param {string} before @param {string} after */
function name(patch, before, after) {
  let [from, to] = [unquoted(before), unquoted(after)];
  if (/^(a\/|\/dev\/null$)/.test(from) && /^(b\/|\/dev\/null$)/.test(to)) {
    [from, to] = [from.replace(/^a\//, ''), to.replace(/^b\//, '')];
  }
  const moved = from === to ? 'modified' : 'renamed';
  patch.status = from === NOWHERE ? 'added' : to === NOWHERE ? 'deleted' : moved;
  patch.path = to === NOWHERE ? from : to;
  patch.from = patch.status === 'renamed' ? from : '';
}

class Reader {
  /** @type {Patch[]} */
  patches = [];
  /** The next line's number on each side, and how many lines the hunk has yet to have there. */
  #before = { next: 0, left: 0 };
  #after = { next: 0, left: 0 };
  #numbered = false;
  /** Between `diff --git` and the file's first hunk. */
  #inHeader = false;

  get #patch() {
    return this.patches.at(-1) ?? this.#begin();
  }

  #begin() {
    /** @type {Patch} */
    const patch = { path: '', from: '', status: 'modified', binary: false, cut: '', lines: [] };
    this.patches.push(patch);
    this.#hunk(null);
    return patch;
  }

  /** @param {RegExpExecArray | null} counts */
  #hunk(counts) {
    this.#before = { next: Number(counts?.[1]), left: counts ? Number(counts[2] ?? 1) : 0 };
    this.#after = { next: Number(counts?.[3]), left: counts ? Number(counts[4] ?? 1) : 0 };
    this.#numbered = Boolean(counts);
    this.#inHeader = false;
  }

  /**
   * A removed `-- x` above an added `++ y` looks like a file's two names. The hunk's counts tell them apart.
   * @param {string[]} next three lines
   */
  #startsFile([first, second = '', third = '']) {
    if (!first.startsWith('--- ') || !second.startsWith('+++ ')) return false;
    const [before, after] = [this.#before.left, this.#after.left];
    if (before > 0 && after > 0) return third.startsWith('@@') && before + after > 2;
    return this.#inHeader || third.startsWith('@@') || /^--- "?(a\/|\/dev\/null)/.test(first);
  }

  /** Takes what it can of the next three lines, and says how many. @param {string[]} next */
  read(next) {
    const [raw] = next;
    const git = raw.length < MAX_NAMES && GIT.exec(raw);
    if (git) {
      // Of a name that has " b/" in it, only the two halves' being equal tells the end.
      const same = /^diff --git (a\/(.*)) (b\/\2)$/.exec(raw);
      name(this.#begin(), same?.[1] ?? git[1], same?.[3] ?? git[2]);
      this.#inHeader = true;
    } else if (this.#startsFile(next)) {
      const patch = this.#inHeader ? this.#patch : this.#begin();
      const [before, after] = next.slice(0, 2).map((line) => line.slice(4).replace(/\r$/, '').split('\t'));
      name(patch, before[0], after[0]);
      for (const [, ...rest] of [before, after]) if (rest[0]) patch.lines.push({ kind: 'note', text: rest.join('\t') });
      this.#inHeader = false;
      return 2;
    } else {
      const patch = this.#patch;
      patch.lines.push(this.#inHeader && !/^(@@|[-+ ])/.test(raw) ? header(patch, raw) : this.#line(patch, raw));
    }
    return 1;
  }

  /** @param {Patch} patch @param {string} raw @returns {Line} */
  #line(patch, raw) {
    const text = raw.slice(1);
    const take = (/** @type {{next: number, left: number}} */ side) => {
      side.left--;
      return this.#numbered ? side.next++ : undefined;
    };
    this.#inHeader = false;
    if (raw.startsWith('@@')) {
      this.#hunk(HUNK.exec(raw));
      return { kind: 'hunk', text: raw };
    }
    if (raw[0] === '+') return { kind: 'added', text, after: take(this.#after) };
    if (raw[0] === '-') return { kind: 'removed', text, before: take(this.#before) };
    if (CUT.test(raw)) patch.cut = raw.slice(1, -1).replace(' here;', ';');
    if (raw[0] === '\\' || CUT.test(raw)) return { kind: 'note', text: raw };
    // Models and editors drop the space before a line that stays.
    if (raw[0] !== ' ' && (this.#before.left <= 0 || this.#after.left <= 0)) return { kind: 'same', text: raw };
    return { kind: 'same', text: raw[0] === ' ' ? text : raw, before: take(this.#before), after: take(this.#after) };
  }
}

/** @param {Patch} patch @param {string} text @returns {Line} */
function header(patch, text) {
  if (text.startsWith('new file mode')) patch.status = 'added';
  if (text.startsWith('deleted file mode')) patch.status = 'deleted';
  patch.binary ||= /^(Binary files .* differ|GIT binary patch)/.test(text);
  return { kind: patch.binary || HEADER.test(text) ? 'header' : 'note', text };
}

/** Returns one patch for each file of a diff. @param {string} diff */
export function parsePatches(diff) {
  const lines = diff ? diff.replace(/\n$/, '').split('\n') : [];
  const reader = new Reader();
  for (let at = 0; at < lines.length;) at += reader.read(lines.slice(at, at + 3));
  return reader.patches;
}
