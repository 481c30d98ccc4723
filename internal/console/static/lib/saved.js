// What the browser keeps between visits. Daemons under different paths of one origin keep theirs apart.

const PREFIX = `holdfast:${location.pathname}:`;
const DRAFT_LIFETIME = 30 * 24 * 3600_000;

/** Holds what storage refused, because it is full or turned off. @type {Map<string, unknown>} */
const unsaved = new Map();

/** @template T @param {string} name @param {T} fallback @returns {T} */
export function load(name, fallback) {
  if (unsaved.has(name)) return /** @type {T} */ (unsaved.get(name)) ?? fallback;
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name) ?? 'null') ?? fallback;
  } catch {
    return fallback;
  }
}

/** @param {string} name @param {unknown} value null forgets it */
export function save(name, value) {
  try {
    if (value === null) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, JSON.stringify(value));
    unsaved.delete(name);
  } catch {
    unsaved.set(name, value);
  }
}

// A tab has its own copy of each draft, which outlives a reload, and stores a second under a name that no other tab
// writes. A tab with no copy starts from the newest that is stored, which is how a closed tab's draft comes back.

/** @typedef {{text: unknown, storedAs: string}} Draft */

const WRITER = crypto.getRandomValues(new Uint32Array(2)).join('-');

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** @param {string} name */
const ownName = (name) => `draft:${name}\n${WRITER}`;

/** @param {string} name */
const savedAt = (name) => load(name, { at: 0 }).at;

function storedDrafts() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${PREFIX}draft:`));
    return keys.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

/** @param {string} name @returns {Draft | undefined} */
function tabsCopy(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`${PREFIX}draft:${name}`) ?? 'null') ?? undefined;
  } catch {
    return undefined;
  }
}

/** @param {string} name @returns {Draft | undefined} */
function newestStored(name) {
  const [storedAs] = storedDrafts()
    .filter((stored) => stored.split('\n')[0] === `draft:${name}`)
    .sort((a, b) => savedAt(b) - savedAt(a));
  return storedAs ? { text: load(storedAs, { text: '' }).text, storedAs } : undefined;
}

/**
 * @template [T=string]
 * @param {string} name
 * @param {T} [fallback]
 * @returns {T extends string ? string : T}
 */
export function loadDraft(name, fallback) {
  const draft = drafts.get(name) ?? tabsCopy(name) ?? newestStored(name);
  if (draft) drafts.set(name, draft);
  return /** @type {never} */ (draft?.text ?? fallback ?? '');
}

/** @param {string} name @param {unknown} text is any JSON, and forgets the draft if it is empty */
export function saveDraft(name, text) {
  const isEmpty = !text || (Array.isArray(text) && text.length === 0);
  const old = drafts.get(name) ?? tabsCopy(name);
  const draft = { text: isEmpty ? undefined : text, storedAs: ownName(name) };
  // This draft succeeds the one that it began from, unless another tab has taken that further.
  if (old && JSON.stringify(load(old.storedAs, old).text) === JSON.stringify(old.text)) save(old.storedAs, null);
  drafts.set(name, draft);
  save(draft.storedAs, isEmpty ? null : { text, at: Date.now() });
  try {
    if (isEmpty) sessionStorage.removeItem(`${PREFIX}draft:${name}`);
    else sessionStorage.setItem(`${PREFIX}draft:${name}`, JSON.stringify(draft));
  } catch {
    // It lasts as long as the page.
  }
}

// The tab that took over a draft of ours could not know that we are still here.
addEventListener('storage', ({ key, newValue }) => {
  if (newValue !== null) return;
  for (const [name, { text }] of drafts) if (text && key === PREFIX + ownName(name)) saveDraft(name, text);
});

export function forgetOldDrafts() {
  for (const name of storedDrafts()) if (Date.now() - savedAt(name) > DRAFT_LIFETIME) save(name, null);
}

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */

/** @param {Field} field @returns {field is HTMLInputElement & {type: 'radio' | 'checkbox'}} */
const isTick = (field) => field.type === 'radio' || field.type === 'checkbox';

/**
 * Makes a field's text, tick or choice outlive the page. The radio buttons of a group share one name.
 * @template {Field} T
 * @param {T} field
 * @param {string} name
 */
export function keepDraft(field, name) {
  const kept = loadDraft(name, /** @type {{value: string | null} | string} */ (''));
  const value = typeof kept === 'string' ? kept : kept.value;
  if (kept && isTick(field)) field.checked = field.value === value;
  else if (kept) field.value = value ?? '';
  field.dataset.draft = name;
  field.addEventListener('input', () => noteDraft(field));
  return field;
}

/** Saves a kept field. A change that code makes needs this call. @param {Field} field */
export function noteDraft(field) {
  const name = field.dataset.draft ?? '';
  // A choice is wrapped, since choosing nothing is a choice too.
  if (isTick(field)) saveDraft(name, { value: field.checked ? field.value : null });
  else saveDraft(name, field instanceof HTMLSelectElement ? { value: field.value } : field.value);
}

/** Forgets the drafts of all kept fields in a form that has been sent. @param {Element} form */
export function dropDrafts(form) {
  for (const field of form.querySelectorAll('[data-draft]')) saveDraft(field.getAttribute('data-draft') ?? '', '');
}
