// The shop's back end. It serves the page, mints tokens and pays refunds. No message passes through it.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { buildSync } from "esbuild";
import { Webhook } from "standardwebhooks";

const orders = { 1042: { owner: "alice", price: 25 }, 2077: { owner: "bob", price: 60 } };
const customer = (owner) => ({ owner, profile: "support" });
const people = { alice: customer("alice"), bob: customer("bob"), sam: { role: "approver", all_owners: true } };
const [script] = buildSync({ entryPoints: ["page.jsx"], bundle: true, format: "esm", write: false }).outputFiles;

async function mint(name) {
  if (!Object.hasOwn(people, name)) return [403, "Who are you?"];
  const headers = { Authorization: `Bearer ${process.env.HOLDFAST_TOKEN}` };
  const body = JSON.stringify({ ...people[name], name, expires_in: 600 });
  const minted = await fetch("http://127.0.0.1:3802/v1/tokens", { method: "POST", headers, body });
  return [minted.status, await minted.text()];
}

async function refund(request) {
  const { id, data } = new Webhook(process.env.SHOP_HOOK_SECRET).verify(await text(request), request.headers);
  const order = orders[data.call.arguments.order];
  if (!order || order.owner !== data.owner) return [422, "You have no such order."];
  // A repeat has the same id. A real shop gives it to its payment service, as the idempotency key.
  if (!order.refund) console.log(`Paid $${order.price} to ${order.owner}`);
  order.refund ??= id;
  return order.refund === id ? [200, `Refunded $${order.price}.`] : [422, "That order was already refunded."];
}

async function route(request) {
  // In a real shop, the name comes from the session of whoever has logged in.
  if (request.url.startsWith("/token/")) return mint(request.url.slice("/token/".length));
  if (request.url === "/refund") return refund(request);
  if (request.url === "/page.js") return [200, script.contents, "text/javascript"];
  return [200, readFileSync("index.html"), "text/html; charset=utf-8"];
}

export const shop = createServer(async (request, response) => {
  const [status, body, type = "text/plain"] = await route(request).catch((error) => [500, error.message]);
  response.writeHead(status, { "Content-Type": type }).end(body);
});
