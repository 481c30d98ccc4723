// Drives the AI SDK 6 and 7 and AG-UI's client as pages would. Arguments: the daemon, the operator's token, the
// test's own server, and the three modules.
import assert from "node:assert/strict";
import { aguiChecks, aguiThroughAKill } from "./agui.mjs";
import { chatChecks, chatThroughAKill } from "./usechat.mjs";

const [first, operator, control, ...paths] = process.argv.slice(2);
const [ai6, ai7, agui] = await Promise.all(paths.map((path) => import(path)));
let daemon = first;

async function call(token, path, body) {
  const answer = await fetch(daemon + path, {
    method: body ? "POST" : "GET", headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify(body),
  });
  assert(answer.ok, `${path}: ${answer.status} ${answer.ok || await answer.text()}`);
  return answer.status === 204 ? null : answer.json();
}

/** One customer. All use the same ids for their chats. */
async function customer(owner) {
  const { token } = await call(operator, "/v1/tokens", { owner, profile: "shop" });
  return {
    owner, url: first, headers: { Authorization: `Bearer ${token}` },
    // A restarted daemon has another port.
    fetch: (url, init) => fetch(url.replace(first, daemon), init),
    call: (path, body) => call(token, path, body),
    release: (prompt) => fetch(`${control}?release=${encodeURIComponent(prompt)}`),
    /** Allows the refund as the staff, and makes it as the back end. */
    async refund() {
      const [approval] = await call(operator, `/v1/inbox?owner=${owner}`);
      await call(operator, `/v1/approvals/${approval.id}`, { decision: "allow" });
      const turn = `/v1/threads/${approval.thread_id}/turns/${approval.turn_id}`;
      await call(operator, `${turn}?wait=30`);
      const [refund] = await call(operator, `/v1/inbox?owner=${owner}`);
      const content = [{ type: "input_text", text: '{"paid":5}' }];
      await call(operator, `${turn}/tool-calls/${refund.call_id}/result`, { success: true, content });
    },
  };
}

const [six, seven, other] = await Promise.all(["six", "seven", "agui"].map(customer));
await Promise.all([chatChecks(ai6, 6, six), chatChecks(ai7, 7, seven), aguiChecks(agui, other)]);
const afterwards = await Promise.all([
  chatThroughAKill(ai6, 6, six), chatThroughAKill(ai7, 7, seven), aguiThroughAKill(agui, other),
]);
daemon = await (await fetch(control)).text();
await Promise.all(afterwards.map((check) => check()));
console.log("all is well");
