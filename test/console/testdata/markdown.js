// Renders seeded, awkward Markdown, whole and half streamed, and returns the first text that loses something.
(markdownView, seed, rounds) => {
  const random = (n) => (seed = (seed * 48271) % 0x7fffffff) % n;
  const pick = (list) => list[random(list.length)];

  // These must come through whole, wherever they stand.
  const literals = [
    '3~5 and 10~20', '2*3*4', 'a**b**c', 'f[i](x)', '__init__.py', 'count(*),sum(*)', 'src/*.go,lib/*.js', 'a\\.b',
    '\\\\host\\share', '<b>', '&nosuch;', '&#8238;', '50%+$1', '日本語😀', '[k](docs/a.md)',
  ];
  const marks = [
    '\n', '\n', '\n\n', ' ', ' ', '\t', '    ', '*', '**', '_', '~', '~~', '`', '``', '|', '\\', '\\|', '[', ']', '![', '](',
    ')', '](https://h.example/p)', '](https://h.example/p "t")', '][r]', '\n[r]: https://h.example/r ', '\n[^1]: ', '<', '>',
    '\n> ', '\n>', '\n- ', '\n+ ', '\n  - [x] ', '\n0. ', '\n7) ', '\n# ', ' #', '\n===\n', '\n---\n', '\n```', '\n```go ',
    '\n```\n', '\n~~~', '\n\n| a | b |\n|-|-:|\n| ', '\n| ', ' | ', '<!--', '\r\n', '"', ':', '=', '%',
  ];
  /** What a reader can get at, in order: text, the numbers of a list, ticks, and where a link leads. */
  const shown = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    const inside = [...node.childNodes].map(shown).join('');
    if (node.matches('a')) return `${inside}(${node.getAttribute('href')})[r]`;
    return node.checked ? 'x' : (node.style.listStyleType ?? '') + inside;
  };
  const neverMarkup = (text) => text.replace(/^([\s>]*)[-:| ]+$/gm, '').replace(/[\s*_~`|\\[\]()<>#=!-]/g, '');
  const lacks = (view, wanted) => {
    let at = 0;
    return wanted.find((part) => (at = view.indexOf(part, at) + 1) === 0);
  };

  let formatted = 0;
  for (let round = 0; round < rounds; round++) {
    const pieces = Array.from({ length: 2 + random(24) }, (_, i) =>
      [() => `w${i}`, () => ` ${pick(literals)} `, () => pick(marks), () => pick(marks)][random(4)](),
    );
    const text = pieces.join('');
    const { element, update } = markdownView();
    for (let end = 0; end < text.length; ) {
      end += 1 + random(40);
      const part = text.slice(0, end).toWellFormed().replace('\ufffd', '');
      update(part, end >= text.length);
      const lost = lacks(shown(element), neverMarkup(part).split(''));
      if (lost) return `${JSON.stringify(part)} lost ${lost}: ${JSON.stringify(shown(element))}`;
    }
    const whole = pieces.map((piece) => piece.trim()).filter((piece) => literals.includes(piece));
    // A stray mark may pair with one of a literal's, or make it a link's address.
    const isFair = !pieces.some((piece) => marks.includes(piece) && /[*_~[\]]/.test(piece));
    const lost = isFair && lacks(shown(element), whole);
    if (lost) return `${JSON.stringify(text)} lost ${lost}: ${JSON.stringify(shown(element))}`;
    if (element.querySelector('table, li, em, strong, a, code, blockquote, h2')) formatted++;
  }
  return formatted > rounds / 2 ? '' : `only ${formatted} texts were formatted`;
}
