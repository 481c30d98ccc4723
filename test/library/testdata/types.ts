// Compiled beside the example: what the generated types must allow and refuse.
import type { Draft, Event, Holdfast, InboxEntry, Prompt, Replica } from "@holdfast/client";

export function narrow(event: Event, entry: InboxEntry): unknown[] {
  const seen: unknown[] = [];
  if (event.event === "turn.completed") {
    // @ts-expect-error Each event has only its own payload.
    seen.push(event.payload.delta);
    // @ts-expect-error A status is one of a list.
    seen.push(event.payload.turn.status === "done");
    // @ts-expect-error An event may have no item.
    seen.push(event.item_id.length);
    // @ts-expect-error A turn may have no error.
    seen.push(event.payload.turn.error.length);
    seen.push(event.payload.turn.item_ids.length);
  }
  if (entry.kind === "user_input") {
    seen.push(entry.request.questions.length);
  }
  return seen;
}

export const draft: Draft = { dynamic_tools: [{ name: "mine" }] };
// @ts-expect-error A prompt needs its text.
export const prompt: Prompt = { queue: true };

export async function call(holdfast: Holdfast, replica: Replica) {
  // @ts-expect-error A query has only its route's parameters.
  await holdfast.listThreads({ ownr: "alice" });
  // @ts-expect-error A page has its route's records.
  (await holdfast.listThreads()).items[0].turns;
  // @ts-expect-error The reducer has the generated types too.
  replica.thread?.turns;
}
