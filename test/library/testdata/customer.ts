// Uses the package as a customer's page would, on a bad network and with tokens that stop working.
import assert from "node:assert/strict";
import { type Event, Holdfast, HoldfastError, Replica } from "@holdfast/client";

const url = process.env.HOLDFAST_URL!;
const operator = new Holdfast({ url, token: process.env.HOLDFAST_TOKEN! });

// The first answer to each write is lost, and each stream breaks within its sixth frame.
const answered = new Set<string>();
let connections = 0;
const unsteady: typeof fetch = async (address, init) => {
  const response = await fetch(address, init);
  const key = new Headers(init?.headers).get("Idempotency-Key");
  if (key && !answered.has(key) && answered.add(key)) throw new TypeError("lost");
  if (response.headers.get("Content-Type") !== "text/event-stream") return response;
  let lines = 0;
  const transform: TransformerTransformCallback<Uint8Array, Uint8Array> = (chunk, out) => {
    const end = chunk.findIndex((byte) => byte === 10 && ++lines === 23);
    out.enqueue(end < 0 ? chunk : chunk.slice(0, end));
    if (end >= 0) out.terminate();
  };
  connections++;
  return new Response(response.body!.pipeThrough(new TransformStream({ transform })), response);
};

const minted: string[] = [];
const alice = new Holdfast({
  url,
  fetch: unsteady,
  token: async () => {
    const { id, token } = await operator.mintToken({ owner: "alice" });
    // The first is dead when it arrives.
    if (minted.push(id) === 1) await operator.revokeToken(id);
    return token;
  },
});

const [{ id }] = await Promise.all([1, 2, 3].map((n) => alice.createThread({ metadata: { n, "a&b": "c=d" } })));
assert.equal(minted.length, 2);
const all: string[] = [];
for await (const thread of alice.listThreads({ limit: 2, metadata: { "a&b": "c=d" } })) all.push(thread.id);
assert.equal(new Set(all).size, 3);
assert.deepEqual((await alice.listThreads({ metadata: { n: "1" } })).items.map((thread) => thread.id), [id]);

const watching = alice.watch(id);
const replica = (await watching.next()).value!;
const { turn } = await alice.startTurn(id, { prompt: "héllo", metadata: { order: 7 } });
for await (const { rows } of watching) if (rows.has(turn.id)) break;
const [snapshot, fresh] = [await operator.getSnapshot(id), new Replica()];
fresh.reset(snapshot, false);
assert.deepEqual(replica.rows, fresh.rows);
assert.deepEqual(snapshot.turns.map((turn) => turn.metadata), [{ order: 7 }]);

async function log(events: AsyncIterable<Event>) {
  const seen: Event[] = [];
  for await (const event of events) if (seen.push(event) && event.event === "turn.completed") break;
  return seen;
}
connections = 0;
assert.deepEqual(await log(alice.streamThread(id)), await log(operator.streamThread(id)));
assert.ok(connections > 1);

const stop = new AbortController();
await assert.rejects(async () => {
  for await (const { cursor, event } of alice.streamAll({ metadata: { n: "1" } }, { signal: stop.signal })) {
    assert.ok(cursor > 0 && event.thread_id === id);
    if (event.event === "turn.completed") stop.abort(new Error("enough"));
  }
}, /enough/);

await assert.rejects(alice.getSnapshot("none"), (e) => e instanceof HoldfastError && e.code === "not_found");
await assert.rejects(log(alice.streamThread("none")), { status: 404 });
await assert.rejects(new Holdfast({ url, token: () => "wrong" }).listInbox(), { status: 401 });
await assert.rejects(new Holdfast({ url, token: "", patience: 0, fetch: () => Promise.reject() }).health(), { status: 0 });
assert.throws(() => alice.stopJob(id, ".."), /not an id/);
assert.equal(await alice.deleteThread(id), undefined);
console.log("all is well");
