// The list of workers: memory and time at a glance, and the rest for the one that is selected.

import { byId, h, render } from "./dom.js";
import * as format from "./format.js";

const BADGES = { lost: "Lost", spare: "Spare", joined: "Joined", awaited: "Not joined" };

const deviceOf = (node) => (node.device === "cpu" ? "CPU" : node.device);

// `parts` maps a class to its share of the bar.
function meter(label, value, parts) {
  return h("span.meter", {},
    h("span.caption", {}, h("span", {}, label), h("span.value", {}, value)),
    h("span.bar", {},
      Object.entries(parts).map(([kind, share]) => h("i", { class: kind, "--share": share }))));
}

function memoryMeter({ plan }) {
  const planned = plan.weight_bytes + plan.kv_cache_bytes + plan.other_bytes;
  return meter(`${format.bytes(planned)} planned`, `of ${format.bytes(plan.available_bytes)}`, {
    weights: plan.weight_bytes / plan.available_bytes,
    "kv-cache": plan.kv_cache_bytes / plan.available_bytes,
    other: plan.other_bytes / plan.available_bytes,
  });
}

function timeMeter({ state, loaded, computing, waiting }) {
  if (state === "loading") return meter("Loading", format.percent(loaded), { loading: loaded });
  if (computing + waiting === 0) return meter("Idle", "", { computing, waiting });
  return meter(`${format.percent(computing)} compute`, `${format.percent(waiting)} wait`,
    { computing, waiting });
}

function linkRow(link, rank) {
  const own = link.ranks.indexOf(rank);
  const rate = (end) => (link.rates[end] === null ? "–" : format.traffic(link.rates[end]));
  const cells = [link.ranks[1 - own], format.transport(link.transport), rate(own), rate(1 - own)];
  return h("tr", {}, cells.map((cell) => h("td", {}, cell)));
}

function details(node, links) {
  const faults = Object.entries(node.faults ?? {}).map(([cause, times]) => `${cause} ×${times}`);
  const facts = [
    ["Host", node.pid ? `${node.host}, pid ${node.pid}` : node.host],
    ["Device", deviceOf(node)],
    ["Weights", node.plan && format.bytes(node.plan.weight_bytes)],
    ["KV cache", node.plan && format.bytes(node.plan.kv_cache_bytes)],
    ["Other", node.plan && format.bytes(node.plan.other_bytes)],
    ["Resident", node.resident_bytes && `${format.bytes(node.resident_bytes)} of host memory`],
    ["Faults", faults.join(", ")],
  ].filter(([, value]) => value);
  const own = links.filter((link) => link.ranks.includes(node.rank));
  return h("div.details", {},
    h("dl", {}, facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    own.length > 0 && h("table", {},
      h("tr", {}, ["Peer", "Link", "Sent", "Received"].map((name) => h("th", {}, name))),
      own.map((link) => linkRow(link, node.rank))));
}

function row(node, place, links, { selected, select }) {
  const open = place === selected;
  return h("div.rank", { class: `is-${node.state}` },
    h("button", { "aria-expanded": open, onclick: () => select(place) },
      h("span.number", {}, node.rank),
      h("span.who", {},
        h("span.host", { title: node.host }, format.shortHost(node.host) || "A worker"),
        h("span.device", {}, deviceOf(node))),
      node.state in BADGES
        ? h("span.pill", {}, BADGES[node.state])
        : [memoryMeter(node), timeMeter(node)]),
    open && details(node, links));
}

// The selection is as in showRing. Places beyond the ring are those of the other workers.
export function showRanks(status, { ring, aside, links }, selection) {
  const nodes = [...ring, ...aside];
  render(byId("ranks"), nodes.map((node, place) => row(node, place, links, selection)));
  byId("ranks").className = nodes.length > 8 ? "dense" : nodes.length <= 3 ? "roomy" : "";
  byId("meter-legend").hidden = !nodes.some((node) => node.plan);
  const having = (...states) => nodes.filter((node) => states.includes(node.state)).length;
  const spares = having("spare");
  render(byId("rank-count"),
    `${having("serving", "loading", "joined")} of ${status.world_size}`,
    spares > 0 && `, and ${format.count(spares, "spare")}`);
}
