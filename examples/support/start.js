// Runs the shop, the scripted model and holdfast, which it starts again after a kill -9.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { model } from "./model.js";
import { shop } from "./shop.js";

process.env.HOLDFAST_TOKEN = randomBytes(32).toString("hex");
process.env.SHOP_HOOK_SECRET = `whsec_${randomBytes(32).toString("base64")}`;
await Promise.all([shop.listen(3800, "127.0.0.1"), model.listen(3801, "127.0.0.1")].map((s) => once(s, "listening")));

let daemon;
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => daemon.kill());
do {
  const flags = ["--config=holdfast.toml", "--data=data", "--database=", "--listen=127.0.0.1:3802"];
  daemon = spawn(process.env.HOLDFAST_BIN || "./holdfast", ["serve", ...flags], { stdio: "inherit", detached: true });
  console.log(`Open http://127.0.0.1:3800 and try: kill -9 ${daemon.pid}`);
  await once(daemon, "exit");
} while (daemon.signalCode === "SIGKILL" && !daemon.killed);
process.exit(daemon.exitCode);
