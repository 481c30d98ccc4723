// Runs one turn on a daemon, and asks before each change.
//
//   ../../scripts/npm-package && npm install && npx tsc
//   HOLDFAST_TOKEN=... node main.js "write hello.txt"
import { createInterface } from "node:readline";
import { Holdfast } from "@holdfast/client";

const holdfast = new Holdfast({
  url: process.env.HOLDFAST_URL ?? "http://127.0.0.1:7878",
  token: process.env.HOLDFAST_TOKEN ?? "",
});

const typed = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const { id } = await holdfast.createThread({ permission_posture: "ask" });
await holdfast.startTurn(id, { prompt: process.argv[2] });

// The stream goes on by itself if the daemon restarts.
for await (const event of holdfast.streamThread(id)) {
  switch (event.event) {
    // Deltas are for text that can be taken back: a retry may supersede them.
    case "item.completed":
      if (event.payload.item.kind === "agent_message") console.log(event.payload.item.detail);
      break;
    case "approval.required": {
      console.log(`${event.payload.description} [y/n]`);
      const decision = (await typed.next()).value === "y" ? "allow" : "deny";
      await holdfast.decideApproval(event.payload.id, { decision });
      break;
    }
    case "turn.lifecycle": {
      // The turn outlasts an outage by itself, but at a limit it needs a person.
      const limit = event.payload.waiting_for?.find((w) => w.request_id && ["budget", "provider"].includes(w.kind));
      if (limit) throw new Error(`${limit.detail} To go on, run: holdfast attach ${id}`);
      break;
    }
    case "turn.completed":
      if (event.payload.turn.error) console.error(event.payload.turn.error);
      process.exit(event.payload.turn.status === "completed" ? 0 : 1);
  }
}
