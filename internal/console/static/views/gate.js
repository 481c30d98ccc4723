import { h } from '../lib/dom.js';
import { icon } from '../ui/icons.js';
import { busy, copyButton } from '../ui/parts.js';

// Styles: css/gate.css

const COMMAND = 'holdfast web';

/**
 * What a browser sees until it is logged in.
 * @param {string} problem
 * @param {(code: string) => Promise<string>} logIn says why a code was refused
 */
export function gateView(problem, logIn) {
  return h(
    'main.gate',
    h(
      'div.gate-card',
      h('div.logo', icon('mark')),
      h('h1', 'Log in to holdfast'),
      problem && h('p.callout', { role: 'alert' }, icon('alert'), problem),
      h('p.muted', 'Run this where the daemon runs. It gives you a link that works once.'),
      h(
        'div.gate-command',
        h('code', COMMAND),
        copyButton('Copy the command', () => COMMAND),
      ),
      pasteForm(logIn),
      h('p.hint', 'Your agents carry on meanwhile, and what you have typed here is kept.'),
    ),
  );
}

/**
 * An app on an iPhone's home screen has storage of its own, and no link opens in it.
 * @param {(code: string) => Promise<string>} logIn
 */
function pasteForm(logIn) {
  const label = 'Paste the link, or its code';
  const problem = h('p.problem', { role: 'alert' });
  const submit = h('button.button.primary', 'Log in');
  const input = h('input', {
    'aria-label': label,
    placeholder: label,
    autocomplete: 'off',
    autocapitalize: 'off',
    spellcheck: 'false',
  });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    // A terminal or a message may have broken the link over lines.
    const code = /(?:^|\/login\/)([A-Z2-7]{26})\W*$/i.exec(input.value.replace(/\s/g, ''))?.[1];
    busy(submit, async () => {
      problem.textContent = code ? await logIn(code.toUpperCase()) : 'This is not a whole login link or code.';
      if (problem.textContent) input.select();
    });
  }
  return h('form.gate-paste', { onsubmit }, input, submit, problem);
}
