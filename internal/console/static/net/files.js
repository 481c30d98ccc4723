// Files, to and from the daemon. A login needs a header, so none can be fetched by its address alone.

import { h } from '../lib/dom.js';
import { ApiError, currentLogin, lostConnection, send } from './api.js';

/** A browser may ask where to save a file before it reads it. */
const SAVING_MS = 120_000;

/** @type {[RegExp, string][]} */
const PICTURES = [
  [/^\x89PNG\r\n/, 'image/png'],
  [/^\xff\xd8\xff/, 'image/jpeg'],
  [/^GIF8[79]a/, 'image/gif'],
  [/^RIFF[^]{4}WEBP/, 'image/webp'],
];

/**
 * A blob's URL has the console's origin, and none of the headers that guarded the download. So whatever a
 * file claims, its type is that of a picture in which nothing can run, or one that a browser only saves.
 * @param {Blob} blob
 */
export async function inert(blob) {
  const start = String.fromCharCode(...new Uint8Array(await blob.slice(0, 12).arrayBuffer()));
  return blob.slice(0, blob.size, PICTURES.find(([magic]) => magic.test(start))?.[1] ?? 'application/octet-stream');
}

/** @param {Response} response */
export const contentOf = async (response) => inert(await response.blob().catch(() => Promise.reject(lostConnection())));

/** @param {string} path */
export const fetchFile = async (path) => contentOf(await send(path, {}));

/** @param {Blob} blob @param {string} name */
export async function saveFile(blob, name) {
  const href = URL.createObjectURL(await inert(blob));
  h('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

/**
 * Only XMLHttpRequest tells how much has been sent.
 * @param {string} name
 * @param {ArrayBuffer} content
 * @param {AbortSignal} until
 * @param {(share: number) => void} progress
 * @returns {Promise<Api.File>}
 */
export function upload(name, content, until, progress) {
  return new Promise((resolve, reject) => {
    until.throwIfAborted();
    const request = Object.assign(new XMLHttpRequest(), { responseType: 'json', timeout: SAVING_MS });
    request.open('POST', `v1/uploads?${new URLSearchParams({ name })}`);
    request.setRequestHeader('Holdfast-Login', currentLogin().key);
    request.setRequestHeader('Content-Type', 'application/octet-stream');
    request.upload.onprogress = ({ loaded, total }) => progress(loaded / total);
    request.onloadend = () => {
      const { status, response } = request;
      if (status === 201 && response) return resolve(response);
      const unexplained = { message: `the server answered ${status}`, code: '', status };
      reject(status ? new ApiError(response?.error?.code ? response.error : unexplained) : lostConnection());
    };
    until.addEventListener('abort', () => request.abort());
    request.send(content);
  });
}

/** @param {number} bytes */
export function fileSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  const amount = (bytes / 1024 ** power).toLocaleString('en', { maximumFractionDigits: 1 });
  return `${amount} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}
