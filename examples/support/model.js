// Stands in for a model's provider, so that the example needs no key.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

function answer({ role, content }) {
  if (role === "tool") return { text: `Here is what the shop says: ${content}` };
  const parts = Array.isArray(content) ? content : [{ text: content }];
  const order = parts.find((part) => part.text)?.text.match(/\d+/)?.[0];
  const thanks = parts.filter((part) => part.file).map(({ file }) => `Thank you for ${file.filename}. `).join("");
  if (!order) return { text: `${thanks}I am sorry that something went wrong. What is the number of your order?` };
  const call = { index: 0, id: crypto.randomUUID(), function: { name: "refund", arguments: `{"order":${order}}` } };
  return { text: `${thanks}I will ask our staff to refund order ${order}.`, calls: [call] };
}

export const model = createServer(async (request, response) => {
  const last = await json(request).then((body) => body.messages.at(-1)).catch(() => ({ content: "" }));
  const { text, calls } = answer(last);
  const send = (choice) => response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
  response.setHeader("Content-Type", "text/event-stream");
  for (const word of text.split(/(?= )/)) await setTimeout(80).then(() => send({ delta: { content: word } }));
  send({ delta: { tool_calls: calls }, finish_reason: calls ? "tool_calls" : "stop" });
  response.end("data: [DONE]\n\n");
});
