// The folders and files of a thread's workspace.
// Styles: css/workspace.css

import { address } from '../../lib/address.js';
import { h, refresh } from '../../lib/dom.js';
import { baseName, plural } from '../../lib/format.js';
import { get, send } from '../../net/api.js';
import { contentOf, fetchFile, fileSize, saveFile } from '../../net/files.js';
import { Live } from '../../net/live.js';
import { Conversation } from '../../state/conversation.js';
import { threadLive } from '../../state/thread-live.js';
import { patchBody } from '../../text/diff.js';
import { revealed } from '../../text/plain.js';
import { icon } from '../../ui/icons.js';
import { liveView } from '../../ui/live.js';
import { button, emptyState, timeAgo } from '../../ui/parts.js';
import { picture } from '../../ui/pictures.js';
import { threadFrame } from './frame.js';

const MAX_PICTURE = 20 << 20;
const MAX_TEXT = 1 << 20;
const FIRST_LINES = 1000;
const ENTRIES_AT_ONCE = 500;

/** @param {string} id @param {'files' | 'file'} kind @param {string} path */
const place = (id, kind, path) => address(['threads', id, kind, ...path.split('/')]);

/** @param {string} id @param {string} path */
function trailView(id, path) {
  const names = ['Workspace', ...path.split('/').filter(Boolean)];
  const step = (/** @type {string} */ name, /** @type {number} */ i) =>
    i === names.length - 1
      ? h('strong', revealed(name))
      : h('a', { href: place(id, 'files', names.slice(1, i + 1).join('/')) }, revealed(name));
  return h('nav.trail', { 'aria-label': 'Folders' }, names.map(step));
}

/** @param {Conversation} conversation @param {HTMLElement[]} content */
const filesPage = (conversation, ...content) =>
  threadFrame(conversation.until, conversation, 'Files', () => ({
    elements: [h('div.thread-page', h('div.thread-column', content))],
  }));

/** @param {AbortSignal} until @param {{id: string, path: string}} params */
export function folderView(until, { id, path }) {
  const conversation = new Conversation(id, until);
  /** @returns {Promise<Api.Directory>} */
  const load = () => get(`${conversation.path}/files`, path ? { path } : {});
  const live = threadLive(conversation, load, { gap: 2000 });
  const list = h('ul.panel.entries');
  const note = h('p.callout');
  const none = emptyState('file', 'This folder is empty', 'Secret files and links are not listed.');
  let room = ENTRIES_AT_ONCE;
  const more = button('Show more', () => draw(live.value, (room += ENTRIES_AT_ONCE)));

  /** @param {Api.Directory | undefined} directory @param {number} most */
  function draw(directory, most) {
    const entries = [...(directory?.entries ?? [])].sort((a, b) => Number(!a.is_dir) - Number(!b.is_dir));
    refresh(
      list,
      entries.slice(0, most).map((entry) => entryView(id, entry)),
    );
    more.hidden = entries.length <= most;
    note.hidden = !directory?.truncated;
    note.textContent = `This folder has more than the ${plural(entries.length, 'name')} that can be listed.`;
    return entries.length > 0 ? [note, list, more] : none;
  }
  const content = liveView(until, live, (directory) => draw(directory, room));
  return filesPage(conversation, h('div.file-bar', trailView(id, path)), content);
}

/** @param {string} id @param {NonNullable<Api.Directory['entries']>[number]} entry */
const entryView = (id, { path, is_dir: isFolder, size, modified_at: at }) =>
  h(
    'li',
    h(
      'a',
      { href: place(id, isFolder ? 'files' : 'file', path) },
      icon(isFolder ? 'folder' : 'file'),
      h('span.what', revealed(baseName(path))),
      h('span.meta', !isFolder && h('span', fileSize(size)), timeAgo(at)),
    ),
  );

/** @param {AbortSignal} until @param {{id: string, path: string}} params */
export function fileView(until, { id, path }) {
  const source = `threads/${id}/files/content?${new URLSearchParams({ path })}`;
  /** It is read once, so that it stays as it is under the reader. @type {HTMLElement | undefined} */
  let shown;
  const live = new Live(until, async () => (shown ??= await preview(await send(source, { signal: until }), path)));
  const save = button('Download', async () => saveFile(await fetchFile(source), baseName(path)), {
    icon: 'down',
    iconOnly: true,
  });
  const content = liveView(until, live, (element) => element);
  return filesPage(new Conversation(id, until), h('div.file-bar', trailView(id, path), save), content);
}

/** Unlike `Blob.text`, this knows a byte order mark. @param {Blob} blob @returns {Promise<string>} */
const textOf = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    Object.assign(reader, { onload: () => resolve(String(reader.result)), onerror: reject }).readAsText(blob);
  });

/** A page or an SVG is shown as its text. @param {Response} response @param {string} path */
async function preview(response, path) {
  const unshown = (/** @type {string} */ why) => emptyState('file', why, 'Download it to open it.');
  const promised = Number(response.headers.get('Content-Length'));
  if (promised > (/\.(png|jpe?g|gif|webp)$/i.test(path) ? MAX_PICTURE : MAX_TEXT)) {
    response.body?.cancel();
    return unshown(`At ${fileSize(promised)}, this file is too large to show`);
  }
  const blob = await contentOf(response);
  if (blob.type.startsWith('image/')) {
    return picture(blob, baseName(path)).then(
      (image) => h('div.panel.picture', image),
      () => unshown('This image is damaged'),
    );
  }
  const text = await textOf(blob.slice(0, MAX_TEXT));
  if (!text) return emptyState('file', 'This file is empty', '');
  if (text.includes('\0') || text.startsWith('%PDF-'))
    return unshown(`This file of ${fileSize(blob.size)} is not text`);
  const kind = /** @type {const} */ ('same');
  const lines = text
    .replace(/\n$/, '')
    .split('\n')
    .map((line, i) => ({ kind, text: line, after: i + 1 }));
  const cut = blob.size > MAX_TEXT ? `Only the first ${fileSize(MAX_TEXT)} are shown.` : '';
  return h('div.code.file-text', patchBody({ path, cut, lines }, { first: FIRST_LINES }));
}
