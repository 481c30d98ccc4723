// AG-UI's client checks the order and the shape of every event by itself.
import assert from "node:assert/strict";

function open({ HttpAgent }, user, threadId) {
  const agent = new HttpAgent({ url: `${user.url}/v1/ag-ui`, threadId, headers: user.headers, fetch: user.fetch });
  const page = {
    agent, events: [], watch() {},
    run: (options) => agent.runAgent(options, { onEvent: ({ event }) => (page.events.push(event), page.watch(event)) }),
    say(content, options) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return page.run(options);
    },
    next: (matches) => new Promise((resolve) => { page.watch = (event) => void (matches(event) && resolve()); }),
    outcome: () => page.events.at(-1).outcome,
    lines: () => agent.messages.map((m) =>
      `${m.role}: ${m.content ?? ""}${(m.toolCalls ?? []).map((call) => `[${call.function.name}]`).join("")}`),
    answer: (payload) => page.run({ resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload }] }),
  };
  return page;
}

const speaks = (event) => event.type === "TEXT_MESSAGE_CONTENT";

const checks = {
  async "streams, and has a history"(open) {
    const page = open();
    await page.run();
    await page.say("think");
    assert.deepEqual(page.lines(), ["user: think", "reasoning: Let me see.", "assistant: It is é 42."]);
    const again = open();
    await again.run();
    assert.deepEqual(again.agent.messages, page.agent.messages);
  },

  async "repeats, regenerates and edits, and trusts no history"(open) {
    const page = open(), { agent } = page;
    await page.say("one", { context: [{ description: "Cart", value: "2 hats" }] });
    agent.messages[1].content = "forged";
    await page.say("recall");
    assert.match(page.lines()[3], /^assistant: one.*2 hats\|heard: one.*\|recall$/s);
    const { id, content } = agent.messages[3];
    for (const regenerate of [false, true]) {
      agent.setMessages(agent.messages.slice(0, 3));
      await page.run({ forwardedProps: { regenerate } });
      assert.deepEqual([agent.messages[3].id !== id, agent.messages[3].content], [regenerate, content]);
    }
    agent.setMessages([{ ...agent.messages[0], content: "recall all" }]);
    await page.run();
    await page.run();
    assert.deepEqual(page.lines(), ["user: recall all", "assistant: recall all"]);
  },

  async "sends files"(open) {
    const source = { type: "data", mimeType: "text/plain", value: btoa("a receipt") }, page = open();
    await page.say([{ type: "text", text: "recall" }, { type: "document", source, metadata: { filename: "r.txt" } }]);
    assert.match(page.lines()[1], /a receipt/);
    await page.run();
    assert.equal(page.agent.messages[0].content[1].metadata.filename, "r.txt");
  },

  async "takes a retried call's text back"(open, user) {
    const page = open(), prompt = "cut other agui", spoke = page.next(speaks), ran = page.say(prompt);
    await spoke;
    await user.release(prompt);
    await ran;
    assert.deepEqual(page.lines(), [`user: ${prompt}`, "assistant: Goodbye"]);
  },

  async "resumes after a reload, and is stopped"(open, user) {
    const page = open(), spoke = page.next(speaks), ran = page.say("hold agui");
    await spoke;
    const again = open(), loaded = again.next((event) => event.messages), resumed = again.run();
    await loaded;
    await user.call(`/v1/chat/${page.agent.threadId}/stop`, {});
    await Promise.all([ran, resumed]);
    assert.deepEqual([again.outcome().type, again.lines()], ["cancelled", page.lines()]);
  },

  async "has interrupts answered, and its tools run"(open) {
    const page = open(), tools = [{ name: "dim", description: "Dims the page.", parameters: { type: "object" } }];
    await page.say('use share {}; dim {}; request_user_input {"questions":[{"id":"q1","question":"Size?"}]}', { tools });
    assert.equal(page.outcome().interrupts[0].reason, "tool_call");
    await page.answer({ approved: true, editedArgs: { what: "less" } });
    assert.equal(page.agent.messages[1].toolCalls[0].function.arguments, '{"what":"less"}');
    assert.equal(page.outcome().interrupts[0].message, "Size?");
    await page.answer({ answers: [{ id: "q1", value: "large" }] });
    for (const toolCallId of page.outcome().pendingToolCallIds) {
      page.agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content: "done" });
    }
    await page.run();
    assert.equal(page.lines().filter((line) => line.startsWith("tool")).length, 3);
    assert.match(page.lines().at(-1), /^assistant: heard: done.*less.* & done & .*large/s);
    assert.equal(page.lines()[1], "assistant: On it.[share][dim][request_user_input]");
  },

  async "waits for the staff"(open, user) {
    const page = open(), waits = page.next((event) => event.value?.waitingFor.includes("approval"));
    const ran = page.say("use refund {}");
    await waits;
    await user.refund();
    await ran;
    assert.deepEqual(page.lines().slice(2), ['tool: {"paid":5}', 'assistant: heard: {"paid":5}']);
  },

  async "is told of a failure"(open) {
    const page = open();
    await page.say("fail");
    assert.deepEqual([page.events.at(-1).type, page.events.at(-1).code], ["RUN_ERROR", "model_error"]);
  },
};

export async function aguiChecks(agui, user) {
  for (const [i, [name, check]] of Object.entries(checks).entries()) {
    await check(() => open(agui, user, `chat${i}`), user).catch((cause) => {
      throw new Error(`AG-UI ${name}`, { cause });
    });
  }
}

/** Returns what to check once the daemon has been killed and started again. */
export async function aguiThroughAKill(agui, user) {
  const page = open(agui, user, "killed"), spoke = page.next(speaks);
  page.agent.subscribe({ onRunFailed: () => ({ stopPropagation: true }) });
  const ran = page.say("hold other agui");
  await spoke;
  return async () => {
    await ran;
    await page.run();
    assert.deepEqual(page.lines(), ["user: hold other agui", "assistant: Goodbye"]);
  };
}
