// Who is logged in, and what the daemon lets them do. Neither changes while a session lasts.

import { get } from '../net/api.js';

/** @type {Api.Identity} */
let identity = { role: 'operator', rights: [] };

export const me = () => identity;

/** Reports whether to offer what needs a right. The daemon still judges each call. @param {Api.Right} right */
export const may = (right) => identity.role === 'operator' || identity.rights.includes(right);

export async function loadMe() {
  identity = await get('me');
}
