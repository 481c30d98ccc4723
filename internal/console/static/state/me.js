// Who is logged in, and what the daemon lets them do. Neither changes while a session lasts.

import { load, save } from '../lib/saved.js';
import { currentLogin, get } from '../net/api.js';

/** @type {Api.Identity} */
let identity = { role: 'viewer', rights: [] };

export const me = () => identity;

/** Reports whether to offer what needs a right. The daemon still judges each call. @param {Api.Right} right */
export const may = (right) => identity.rights.includes(right);

/** Reports whether it has learned who is logged in. It waits for the daemon only once for each login. */
export async function loadMe() {
  // An upgrade may have changed the rights, which the next visit then has.
  const asking = get('me').then(
    (answer) => save('me', answer),
    () => {},
  );
  const known = () => load('me', identity).login_id === currentLogin().id;
  if (!known()) await asking;
  if (!known()) return false;
  identity = load('me', identity);
  return true;
}
