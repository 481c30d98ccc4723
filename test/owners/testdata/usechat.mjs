// useChat is a thin hook over AbstractChat, which these checks use as it does.
import assert from "node:assert/strict";

/** Opens a page on a chat, with its stored history. */
async function open(ai, version, user, id) {
  const watchers = new Set();
  const changed = () => setImmediate(() => watchers.forEach((watch) => watch()));
  const state = new Proxy({
    status: "ready", messages: await user.call(`/v1/chat/${id}/messages`), snapshot: (value) => structuredClone(value),
    pushMessage: (m) => { state.messages = [...state.messages, structuredClone(m)]; },
    popMessage: () => { state.messages = state.messages.slice(0, -1); },
    replaceMessage: (i, m) => { state.messages = state.messages.with(i, structuredClone(m)); },
  }, { set: (target, key, value) => (changed(), Reflect.set(target, key, value)) });
  const page = new (class extends ai.AbstractChat {})({
    id, state,
    transport: new ai.DefaultChatTransport({
      api: `${user.url}/v1/chat${version === 7 ? "?sdk=7" : ""}`, headers: user.headers,
      fetch: (url, init) => (assert(++page.requests < 20, "the page asks without end"), user.fetch(url, init)),
    }),
    sendAutomaticallyWhen: (chat) => ai.lastAssistantMessageIsCompleteWithToolCalls(chat) ||
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat),
    onToolCall({ toolCall: { toolName: tool, toolCallId } }) {
      page.ran.push(tool);
      if (tool !== "request_user_input") page.addToolOutput({ tool, toolCallId, output: { city: "Oslo" } });
    },
  });
  return Object.assign(page, {
    requests: 0, ran: [],
    until: (holds) => new Promise((resolve, reject) => {
      const late = setTimeout(() => reject(new Error(
        `${user.owner} ${id}: never ${holds}: ${page.error} ${JSON.stringify(page.messages)}`)), 25_000);
      const watch = () => holds() && (watchers.delete(watch), clearTimeout(late), resolve());
      watchers.add(watch);
      watch();
    }),
    ended: () => page.until(() => page.status === "ready" && page.lastMessage.metadata?.status === "completed"),
    shows: (...lines) => assert.deepEqual([page.error, ...page.messages.map(line)], [undefined, ...lines]),
    last: () => line(page.lastMessage ?? { parts: [] }),
    part: () => page.lastMessage.parts.findLast((part) => part.toolCallId),
  });
}

function line(message) {
  return message.parts.filter((p) => p.type !== "step-start" && !p.providerMetadata?.holdfast.superseded)
    .map((p) => p.type === "text" ? p.text : `[${p.type} ${p.text ?? p.state}]`).join("");
}

const checks = {
  async "streams, and has a history"(open, user) {
    const page = await open();
    await page.sendMessage({ text: "think" });
    page.shows("think", "[reasoning Let me see.]It is é 42.");
    const again = await open();
    await again.resumeStream();
    assert.equal(again.status, "ready");
    again.shows(...page.messages.map(line));
    assert.deepEqual(again.messages.map((m) => m.id), page.messages.map((m) => m.id));
    assert.equal((await user.fetch(`${user.url}/v1/chat/${page.id}/stream`, user)).status, 204);
  },

  async "regenerates and edits, and trusts no history"(open) {
    const page = await open();
    await page.sendMessage({ text: "one" });
    await page.sendMessage({ text: "two" });
    await page.sendMessage({ text: "recall 1", messageId: page.messages[2].id });
    page.shows("one", "heard: one", "recall 1", "one|heard: one|recall 1");
    const replaced = page.lastMessage.id;
    page.messages[1].parts = page.messages[2].parts = [{ type: "text", text: "forged" }];
    await page.regenerate();
    assert.notEqual(page.lastMessage.id, replaced);
    assert.equal(page.last(), "one|heard: one|recall 1");
    const again = await open();
    again.shows("one", "heard: one", "recall 1", "one|heard: one|recall 1");
    await again.sendMessage({ text: "recall 2", messageId: again.messages[0].id });
    (await open()).shows("recall 2", "recall 2");
  },

  async "sends files, which a history and a new answer have too"(open) {
    const dot = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    await (await open()).sendMessage({ text: "recall", files: [
      { type: "file", mediaType: "text/plain", filename: "r.txt", url: `data:text/plain;base64,${btoa("a receipt")}` },
      { type: "file", mediaType: "image/png", url: dot },
    ] });
    const page = await open(), { id, parts } = page.messages[0];
    assert.deepEqual([parts[0].filename, parts[1].url], ["r.txt", dot]);
    await page.regenerate();
    assert.match(page.last(), /a receipt/);
    await page.sendMessage({ text: "recall it", files: [parts[0]], messageId: id });
    assert.match(page.last(), /recall it.*a receipt|a receipt.*recall it/s);
  },

  async "shows a retried call once"(open, user, version) {
    const page = await open();
    for (const [kind, answer, parts] of [["same", "Hello world", 1], ["other", "Goodbye", version === 7 ? 1 : 2]]) {
      const prompt = `cut ${kind} ${user.owner}`, sent = page.sendMessage({ text: prompt });
      await page.until(() => page.last() === "Hello ");
      await user.release(prompt);
      await sent;
      assert.deepEqual([page.last(), page.lastMessage.parts.filter((p) => p.text).length], [answer, parts]);
    }
    (await open()).shows(...page.messages.map(line));
  },

  async "resumes after a reload, and stops only when told"(open, user) {
    const page = await open(), prompt = `hold reload ${user.owner}`;
    page.sendMessage({ text: prompt });
    await page.until(() => page.last() === "Hello world");
    await page.stop();
    const again = await open(), resumed = again.resumeStream();
    await again.until(() => again.status === "streaming");
    await user.release(prompt);
    await resumed;
    again.shows(prompt, "Hello world");
    assert.equal(again.lastMessage.metadata.status, "completed");

    const sent = again.sendMessage({ text: `hold stop ${user.owner}` });
    await again.until(() => again.messages.length === 4 && again.last() === "Hello world");
    await user.call(`/v1/chat/${page.id}/stop`, {});
    await sent;
    assert.equal(again.lastMessage.metadata.status, "interrupted");
  },

  async "runs the page's tools, and asks first where it must"(open) {
    const page = await open(), oslo = '{"city":"Oslo"}';
    await page.sendMessage({ text: 'use locate {"n":1}; share {"what":"x"}; locate {"n":2}' });
    await page.until(() => page.status === "ready" && page.part().state === "approval-requested");
    assert.deepEqual([page.ran, page.part().input], [["locate"], { what: "x" }]);
    const again = await open();
    await again.resumeStream();
    await again.addToolApprovalResponse({ id: again.part().approval.id, approved: true });
    await again.until(() => again.last().includes("heard") && again.status === "ready");
    assert.deepEqual(again.ran.slice(-2), ["share", "locate"]);
    assert.equal(again.last(), "On it.[tool-locate output-available][tool-share output-available]" +
      `[tool-locate output-available]heard: ${oslo} & ${oslo} & ${oslo}`);

    await again.sendMessage({ text: "use share {}" });
    await again.addToolApprovalResponse({ id: again.part().approval.id, approved: false, reason: "never" });
    await again.ended();
    assert.match(again.last(), /^On it.\[tool-share output-denied\]heard: .*never$/);
  },

  async "answers questions, a child's too, or goes on without"(open) {
    const page = await open(), ask = 'use request_user_input {"questions":[{"id":"q1","question":"Size?"}]}';
    for (const text of [ask, `use spawn_agent ${JSON.stringify({ prompt: ask })}`]) {
      await page.sendMessage({ text });
      const { toolCallId, input } = page.part(), answers = [{ id: input.questions[0].id, value: "large" }];
      await page.addToolOutput({ tool: "request_user_input", toolCallId, output: { answers } });
      await page.ended();
      assert.match(page.last(), /heard: .*large/s);
    }
    await page.sendMessage({ text: ask });
    await page.sendMessage({ text: "never mind" });
    assert.equal(page.last(), "heard: never mind");
  },

  async "waits for the staff, with a message queued behind"(open, user) {
    const page = await open(), sent = page.sendMessage({ text: "use refund {}" });
    await page.until(() => page.lastMessage?.metadata?.waitingFor.includes("approval"));
    const tab = await open(), queued = tab.sendMessage({ text: "any news?" });
    await tab.until(() => tab.lastMessage.metadata?.status === "queued");
    assert.equal(line((await open()).messages[2]), "any news?");
    await user.refund();
    await Promise.all([sent, queued]);
    page.shows("use refund {}", 'On it.[tool-refund output-available]heard: {"paid":5}');
    assert.deepEqual([page.ran, page.part().output, page.requests], [[], { paid: 5 }, 1]);
    assert.equal(tab.last(), "heard: any news?");
  },

  async "is told of a failure"(open) {
    const page = await open();
    await page.sendMessage({ text: "fail" });
    assert.match(page.error.message, /answered 404/);
    assert.equal((await open()).lastMessage.metadata.status, "failed");
  },
};

export async function chatChecks(ai, version, user) {
  for (const [i, [name, check]] of Object.entries(checks).entries()) {
    await check(() => open(ai, version, user, `chat${i}`), user, version).catch((cause) => {
      throw new Error(`version ${version} ${name}`, { cause });
    });
  }
}

/** Returns what to check once the daemon has been killed and started again. */
export async function chatThroughAKill(ai, version, user) {
  const [early, late] = await Promise.all(["early", "late"].map(async (id) => {
    const page = await open(ai, version, user, id), prompt = `hold other ${id} ${user.owner}`;
    const sent = page.sendMessage({ text: prompt });
    await page.until(() => page.last() === "Hello world");
    return { page, prompt, sent };
  }));
  return async () => {
    for (const { page, prompt, sent } of [early, late]) {
      await sent;
      assert.equal(page.status, "error");
      // This page comes back only when the turn is over.
      if (page === late.page) await user.call(`/v1/threads/late/turns/${page.lastMessage.id}?wait=30`);
      await page.resumeStream();
      page.shows(prompt, "Goodbye");
    }
  };
}
