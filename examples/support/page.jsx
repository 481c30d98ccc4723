import { useChat } from "@ai-sdk/react";
import { convertFileListToFileUIParts, DefaultChatTransport } from "ai";
import React, { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

const holdfast = "http://127.0.0.1:3802/v1";
const name = location.pathname.slice(1) || "alice";

let token, renewAt = 0;
async function headers() {
  if (Date.now() > renewAt) {
    const response = await fetch(`/token/${name}`, { method: "POST" });
    if (!response.ok) throw new TypeError(await response.text()); // As fetch does, so that the chat tries again.
    token = (await response.json()).token;
    renewAt = Date.now() + 300_000;
  }
  return { Authorization: `Bearer ${token}` };
}

async function api(path, body) {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(holdfast + path, { headers: await headers(), ...post });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.json();
}

function Part({ type, text, filename, input, output, state }) {
  if (type === "text") return <p>{text}</p>;
  if (type === "file") return <p className="note">Attached: {filename}</p>;
  if (type !== "tool-refund") return null;
  const outcome = output ?? (state.startsWith("input") ? "waiting for our staff" : "not confirmed");
  return <p className="note">Refund of order {input?.order}: {outcome}</p>;
}

const transport = new DefaultChatTransport({ api: `${holdfast}/chat?sdk=7`, headers });
const explain = ({ message }) => (message.startsWith("{") ? JSON.parse(message).error.message : message);

function Chat({ history }) {
  // Each customer has a chat "support" of their own.
  const chat = useChat({ id: "support", messages: history, resume: true, transport });
  const offline = chat.error instanceof TypeError;
  useEffect(() => {
    // A message that has no answer yet may not have arrived. Sending it again starts no second turn.
    const retry = () => (chat.messages.at(-1)?.role === "user" ? chat.sendMessage() : chat.resumeStream());
    const timer = offline && setInterval(retry, 1000);
    return () => clearInterval(timer);
  }, [offline]);
  async function send(event) {
    event.preventDefault();
    const { text, file } = event.target.elements;
    chat.sendMessage({ text: text.value, files: await convertFileListToFileUIParts(file.files) });
    event.target.reset();
  }
  return <>
    <h1>How can we help, {name}?</h1>
    {chat.messages.map(({ id, role, parts }) =>
      <article key={id} className={role}>{parts.map((part, i) => <Part key={i} {...part} />)}</article>)}
    <p role="status">{offline ? "Reconnecting…" : chat.error && explain(chat.error)}</p>
    <form onSubmit={send}>
      <input name="text" aria-label="Message" placeholder="My order arrived broken." autoComplete="off" required />
      <input name="file" aria-label="Receipt" type="file" accept="application/pdf" />
      <button disabled={offline || chat.status === "submitted" || chat.status === "streaming"}>Send</button>
    </form>
  </>;
}

function Staff() {
  const [inbox, setInbox] = useState([]);
  useEffect(() => {
    const timer = setInterval(() => api("/inbox").then(setInbox, console.warn), 1000);
    return () => clearInterval(timer);
  }, []);
  const decide = (id, decision, message) => api(`/approvals/${id}`, { decision, message }).catch(alert);
  return <>
    <h1>Refunds to approve</h1>
    {inbox.filter((request) => request.kind === "approval").map(({ id, owner, input }) => <article key={id}>
      <p>{owner} asks for a refund of order {input.order}.</p>
      <button onClick={() => decide(id, "allow")}>Approve</button>
      <button onClick={() => decide(id, "deny", "Our staff declined the refund.")}>Deny</button>
    </article>)}
  </>;
}

const loadChat = () => api("/chat/support/messages").then((history) => <Chat history={history} />, String);
createRoot(document.querySelector("main")).render(name === "sam" ? <Staff /> : await loadChat());
