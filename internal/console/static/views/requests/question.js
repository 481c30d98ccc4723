import { h, uniqueID } from '../../lib/dom.js';
import { plural } from '../../lib/format.js';
import { keepDraft, noteDraft } from '../../lib/saved.js';
import { may } from '../../state/me.js';
import { button, submitOnEnter } from '../../ui/parts.js';
import { draftField, onlooker } from './parts.js';

/** @import { Desk, Parts } from './card.js' */

/** @typedef {{id: string, label: string, value?: string}} Choice */

/** @param {Api.Form} form @param {Desk} desk @returns {Parts} */
export function questionParts({ id, thread_id, request: { questions } }, desk) {
  /** @param {Choice[]} answers */
  const send = (answers) => desk.answer(`user-input/${thread_id}/${id}`, { answers }, 'Answered');
  const several = questions.length > 1;
  // With only one thing to choose, the choice is the whole answer.
  const oneTap = !several && !questions[0].multi_select;
  const fields = questions.map((question, i) =>
    questionField(question, `${id}:${i}`, several && question.header, oneTap ? send : undefined),
  );
  const submit = button('Send answer', () => send(fields.flatMap((field) => field.chosen())), { look: 'primary' });
  function count() {
    const answered = fields.filter((field) => field.chosen().length > 0).length;
    const part = answered > 0 && answered < fields.length ? `${answered} of ${fields.length} ` : '';
    submit.disabled = answered === 0;
    if (several) submit.textContent = `Send ${part}answers`;
  }
  // It is no form, in which Enter on an option would send what there is so far.
  const element = h(
    'div.questions',
    { oninput: count },
    fields.map((field) => field.element),
  );
  count();
  if (oneTap) for (const field of element.querySelectorAll('textarea')) submitOnEnter(field, () => submit.click());
  return {
    icon: 'question',
    title: several ? plural(questions.length, 'question') : questions[0].header || 'A question',
    content: [element, may('answer') ? h('div.actions.main', submit) : onlooker()],
  };
}

/**
 * @param {Api.Question} question
 * @param {string} draftName
 * @param {string | false} header
 * @param {(answers: Choice[]) => unknown} [sendAtOnce]
 */
function questionField(question, draftName, header, sendAtOnce) {
  const { id, multi_select: several } = question;
  const name = uniqueID();
  const options = (question.options ?? []).map(({ label, description }, i) => {
    const text = h('span', h('strong', label), description && h('small', description));
    if (sendAtOnce) return h('button.option', { type: 'button', onclick: () => sendAtOnce(chosen([label])) }, text);
    const input = h('input', { type: several ? 'checkbox' : 'radio', name, value: label });
    return h('label.option', keepDraft(input, `${draftName}:${several ? i : 'choice'}`), text);
  });
  const own = draftField(draftName, options.length > 0 ? 'Or write your own answer' : 'Your answer');
  const fate = h('p.hint', { role: 'status' });
  const element = h(
    'fieldset',
    { disabled: !may('answer'), oninput: explain },
    h('legend', header && h('span.eyebrow', header), question.question, several && h('small', 'Choose any')),
    h('div.options', options),
    may('answer') && [own, fate],
  );
  const ticked = () => [...element.querySelectorAll('input')].filter((input) => input.checked);

  /** @param {string[]} labels @returns {Choice[]} */
  function chosen(labels = ticked().map((input) => input.value)) {
    const picked = labels.map((label) => ({ id, label }));
    const value = own.value.trim();
    if (!value) return picked;
    const words = question.allow_free_text ? { id, label: value } : { id, label: 'Other', value };
    return several || picked.length === 0 ? [...picked, words] : [{ ...picked[0], value }];
  }

  // To begin an answer of one's own takes back a single choice. To choose after writing keeps both, and says so.
  let hasWords = Boolean(own.value.trim());
  function explain() {
    const begins = !hasWords && own.value.trim();
    hasWords = Boolean(own.value.trim());
    for (const input of begins && !several ? ticked() : []) noteDraft(Object.assign(input, { checked: false }));
    const [choice] = ticked();
    if (!hasWords || several || options.length === 0) fate.textContent = '';
    else if (choice) fate.textContent = `You answer “${choice.value}”, and add these words.`;
    else fate.textContent = 'These words are your answer. If you choose an option too, the agent gets both.';
  }
  explain();
  return { element, chosen };
}
