// The chat box. Answers are shown as plain text.

import { Refusal, streamEvents } from "./api.js";
import { byId, h, render } from "./dom.js";
import * as format from "./format.js";

const STOPPED = new Error("Stopped.");

let turns = [];
let controller = null; // Of the answer that is arriving.
let problem = ""; // Why this model cannot chat.
let drawPending = false;

function drawTurn(turn) {
  return h("div.turn", {},
    h("p.question", {}, turn.question),
    h("div", {}, turn.reasoning &&
      h("details.reasoning", { open: turn.answer ? null : "" },
        h("summary", {}, "Reasoning"), h("p", {}, turn.reasoning))),
    h("p.answer", { class: !turn.done && "arriving" }, turn.answer),
    turn.error && h("p.error", { role: "alert" }, turn.error),
    turn.note && h("p.stats", {}, turn.note));
}

function draw() {
  drawPending = false;
  const list = byId("messages");
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  const hint = problem || "Answers come from this cluster, and are not saved.";
  render(list, turns.length > 0 ? turns.map(drawTurn) : h("p.hint", {}, hint));
  if (following) list.scrollTop = list.scrollHeight;
  list.ariaBusy = String(controller !== null);
  byId("send").hidden = controller !== null;
  byId("stop").hidden = controller === null;
  byId("send").disabled = byId("prompt").disabled = Boolean(problem);
}

// Tokens may come much faster than frames.
function drawSoon() {
  if (!drawPending) requestAnimationFrame(draw);
  drawPending = true;
}

function requestFor(question) {
  // Many templates refuse two questions in a row, so one that got no answer is left out.
  const messages = turns.filter((turn) => turn.answer).flatMap((turn) => [
    { role: "user", content: turn.question },
    { role: "assistant", content: turn.answer },
  ]);
  const type = byId("thinking").value;
  return {
    messages: [...messages, { role: "user", content: question }],
    thinking: type ? { type } : null,
    stream: true,
    stream_options: { include_usage: true },
  };
}

// The times are in seconds since the question was sent.
function summary(usage, firstToken, end, finishReason) {
  const tokens = usage.completion_tokens;
  const cached = usage.prompt_tokens_details.cached_tokens;
  return [
    finishReason === "length" && "Cut off at the token limit",
    format.count(tokens, "token"),
    tokens > 1 && end > firstToken && format.tokenRate((tokens - 1) / (end - firstToken)),
    `first in ${format.seconds(firstToken)}`,
    cached > 0 && `${format.number(cached)} cached`,
  ].filter(Boolean).join(" · ");
}

async function receive(turn, request) {
  const start = performance.now();
  let firstToken, finishReason;
  for await (const { choices, usage } of streamEvents("v1/chat/completions", request, controller)) {
    const elapsed = (performance.now() - start) / 1000;
    firstToken ??= elapsed;
    finishReason ??= choices[0]?.finish_reason;
    turn.reasoning += choices[0]?.delta.reasoning ?? "";
    turn.answer += choices[0]?.delta.content ?? "";
    if (usage) turn.note = summary(usage, firstToken, elapsed, finishReason);
    drawSoon();
  }
}

async function ask() {
  const prompt = byId("prompt");
  const question = prompt.value.trim();
  if (!question || controller) return;
  const request = requestFor(question);
  const turn = { question, reasoning: "", answer: "" };
  turns.push(turn);
  prompt.value = "";
  controller = new AbortController();
  draw();
  byId("messages").scrollTop = byId("messages").scrollHeight;
  try {
    await receive(turn, request);
  } catch (error) {
    if (error instanceof Refusal) turn.error = error.message;
    else if (controller.signal.reason === STOPPED) turn.note = "Stopped";
    else turn.error = "The connection to the server failed.";
    if (turn.error && !turn.answer) prompt.value ||= question; // Ready to be sent again.
  }
  turn.done = true;
  controller = null;
  draw();
}

export function setChatProblem(text) {
  if (text === problem) return;
  problem = text;
  draw();
}

export function startChat() {
  byId("chat-form").onsubmit = (event) => {
    event.preventDefault();
    ask();
  };
  byId("prompt").onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    ask();
  };
  byId("stop").onclick = () => {
    controller?.abort(STOPPED);
    byId("prompt").focus();
  };
  byId("new-chat").onclick = () => {
    turns = [];
    byId("stop").click();
    draw();
  };
  draw();
}
