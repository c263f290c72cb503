// Polls the server, asks for its key, and hands each answer to the parts of the page.

import { Refusal, getText, hasKey, setKey } from "./api.js";
import { showCharts } from "./charts.js";
import { setChatProblem, startChat } from "./chat.js";
import { Cluster } from "./cluster.js";
import { byId, render } from "./dom.js";
import * as format from "./format.js";
import { History } from "./history.js";
import { addEvent, showFindings } from "./notices.js";
import { showRanks } from "./ranks.js";
import { showRing } from "./ring.js";

const STATUS_PERIOD_MS = 500;
const METRICS_PERIOD_MS = 1000;
// A mesh of 64 ranks has over 600 kB of metrics, which are then scraped more seldom.
const METRICS_BYTES_PER_MS = 200;

const cluster = new Cluster();
const history = new History();
let latest = null; // The last status, and what Cluster made of it.
let selected = null;
let locked = false; // Nothing is polled without the key, since the server logs each refusal.

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function showState(state, label, banner) {
  document.body.dataset.state = state;
  render(byId("state"), label);
  render(byId("banner"), banner);
  byId("banner").hidden = !banner;
  byId("forget-key").hidden = !hasKey();
  document.title = state === "serving" ? "Ringlet" : `${label} · Ringlet`;
}

function drawCluster() {
  const selection = { selected, select };
  showRing(latest.status, latest.view, selection, history.points.at(-1)?.generated ?? null);
  showRanks(latest.status, latest.view, selection);
}

function select(place) {
  selected = place === selected ? null : place;
  drawCluster();
  byId("ranks").children[selected]?.scrollIntoView({ block: "nearest" });
}

function showStatus(status) {
  latest = { status, view: cluster.update(status, performance.now()) };
  if (selected >= latest.view.ring.length + latest.view.aside.length) selected = null;
  const broken = status.ranks.some((rank) => rank.lost);
  const serving = status.state === "serving";
  if (broken) showState("broken", "Rank lost", status.reason);
  else showState(status.state, format.capitalised(status.state), status.reason);
  addEvent(serving ? "fine" : broken ? "problem" : "note", serving
    ? `Serving on ${format.count(status.ranks.length, "rank")}, in epoch ${status.epoch}.`
    : status.reason);
  render(byId("model"), status.model);
  render(byId("facts"), [
    `${status.running_requests} running, ${status.waiting_requests} queued`,
    status.max_model_len && `context ${format.number(status.max_model_len)}`,
    `version ${status.version}`,
  ].filter(Boolean).join(" · "));
  byId("cluster").hidden = false;
  drawCluster();
  showFindings(status);
  setChatProblem(status.chat_problem);
}

function askForKey() {
  locked = true;
  byId("key-error").hidden = !hasKey();
  setKey(null);
  showState("locked", "Locked", "");
  byId("cluster").hidden = true;
  byId("key-form").hidden = false;
  byId("key").focus();
}

function showFailure(error) {
  cluster.forgetRates();
  if (error.status === 401) return askForKey();
  const cause = error instanceof Refusal ? error.message : "The server does not answer.";
  showState("away", "No connection", `${cause} This page keeps trying.`);
  addEvent("problem", cause);
}

async function pollStatus() {
  try {
    if (!locked) await getText("status").then(JSON.parse).then(showStatus, showFailure);
  } finally {
    setTimeout(pollStatus, STATUS_PERIOD_MS);
  }
}

async function pollMetrics() {
  for (;;) {
    const text = latest && !locked ? await getText("metrics").catch(() => "") : "";
    if (text) history.add(text, performance.now());
    else history.interrupt(performance.now());
    showCharts(history);
    if (text) drawCluster(); // The ring repeats the first chart's figure.
    await sleep(Math.max(METRICS_PERIOD_MS, text.length / METRICS_BYTES_PER_MS));
  }
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  byId("key").value = "";
  byId("key-form").hidden = true;
  locked = false;
};
byId("forget-key").onclick = () => {
  setKey(null);
  location.reload();
};
startChat();
pollStatus();
pollMetrics();
