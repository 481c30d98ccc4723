// A call's input: how it is shown, and the form in which it is edited.

import { h } from '../../lib/dom.js';
import { loadDraft, saveDraft } from '../../lib/saved.js';
import { send } from '../../net/api.js';
import { highlight } from '../../text/highlight.js';
import { field } from '../../ui/parts.js';

const SHORT_INPUT = 60;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;

/** The command in a call's input, if it has one. @param {unknown} input */
export function commandOf(input) {
  return input instanceof Object && 'command' in input && typeof input.command === 'string' ? input.command : undefined;
}

/** A command is shown whole and wrapped, so that no part of it can hide. @param {string} command */
export const commandView = (command) => h('pre.command', h('code', highlight(command, 'sh')));

/** @param {unknown} input */
export function inputView(input) {
  const line = JSON.stringify(input ?? {});
  const text = line.length <= SHORT_INPUT ? line : JSON.stringify(input, null, 2);
  return text !== '{}' && h('pre.output', { tabindex: 0 }, h('code', highlight(text, 'json')));
}

/** @param {unknown} value */
const isRounded = (value) => typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;

/**
 * Reports whether an input has a number, such as a long id, of which JavaScript loses digits.
 * @param {unknown} input
 * @returns {boolean}
 */
export const hasLongNumber = (input) =>
  isRounded(input) || (input instanceof Object && Object.values(input).some(hasLongNumber));

/** A browser that cannot keep every digit throws. @param {string} text */
const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) => {
    if (!isRounded(value)) return value;
    if (!JSON.rawJSON) throw new Error('this browser cannot keep every digit of a number in this call');
    return JSON.rawJSON(context.source);
  });

/** @param {Api.Approval} approval @returns {Promise<unknown>} */
export async function exactInput({ id, input }) {
  if (!hasLongNumber(input)) return input;
  return parseExactly(await (await send(`requests/${id}`, {})).text()).pending?.input ?? input;
}

/**
 * An argument's control, which keeps the argument's type.
 * @param {unknown} value
 * @returns {{control: HTMLTextAreaElement | HTMLSelectElement, hint?: string, read: (text: string) => unknown}}
 */
function argumentControl(value) {
  const control = h('textarea', { rows: 1, spellcheck: 'false', autocapitalize: 'off', autocorrect: 'off' });
  if (typeof value === 'string') {
    // A field has only one kind of line end.
    const ending = value.includes('\r\n') && !/(?<!\r)\n/.test(value) ? '\r\n' : '\n';
    control.value = value;
    return { control, read: (text) => text.replaceAll('\n', ending) };
  }
  if (typeof value === 'boolean') {
    const options = [true, false].map((choice) => h('option', { selected: choice === value }, String(choice)));
    return { control: h('select', {}, options), read: (text) => text === 'true' };
  }
  control.value = JSON.stringify(value ?? null, null, 2);
  if (!NUMBER.test(control.value)) return { control, hint: 'JSON', read: parseExactly };
  /** @param {string} text */
  function read(text) {
    if (!NUMBER.test(text.trim())) throw new Error('write a number, such as 20 or 0.5');
    return parseExactly(text);
  }
  return { control, read };
}

/**
 * A field for each argument. One that is left alone is sent exactly as it came.
 * @param {object} input
 * @param {string} draftName
 */
export function inputEditor(input, draftName) {
  const typed = new Map(loadDraft(draftName, /** @type {[string, string][]} */ ([])));
  const fields = Object.entries(input).map(([name, value]) => {
    const { control, hint, read } = argumentControl(value);
    const untouched = control.value;
    control.value = typed.get(name) ?? untouched;
    control.addEventListener('input', () => {
      if (control.value === untouched) typed.delete(name);
      else typed.set(name, control.value);
      control.ariaInvalid = null;
      saveDraft(draftName, [...typed]);
    });
    const entry = () => {
      try {
        return [name, typed.has(name) ? read(control.value) : value];
      } catch (error) {
        control.ariaInvalid = 'true';
        control.focus();
        throw new Error(`The field ${name} is not right: ${error instanceof Error ? error.message : error}`);
      }
    };
    return { element: field(name, control, hint), entry };
  });
  return {
    element: h(
      'div.editor',
      { 'data-draft': draftName },
      fields.map(({ element }) => element),
    ),
    /** Throws if a field cannot be read. */
    value: () => Object.fromEntries(fields.map(({ entry }) => entry())),
  };
}
