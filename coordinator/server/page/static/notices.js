// What admission found, and what has happened since the page was opened.

import { byId, h, render } from "./dom.js";
import * as format from "./format.js";

const MOST_EVENTS = 50;
const MOST_LISTED_LINKS = 3;

function finding({ code, node, port, peer, expected, found, fix, harmless }) {
  const place = [node, port && `port ${port}`, peer && `toward ${peer}`].filter(Boolean).join(", ");
  return h("li", { class: harmless ? "note" : "problem" },
    h("strong", {}, code), ` ${place}`,
    h("p", {}, `Expected ${expected}; found ${found}.`),
    h("p", {}, `Fix: ${fix}`));
}

const fallback = (title, reason) => h("li.problem", {}, h("strong", {}, title), h("p", {}, reason));

// Links usually fall back together, and for one reason.
function linkFallbacks(links) {
  const groups = new Map();
  for (const link of links.filter((each) => each.fallback_reason)) {
    const cause = `${link.transport} ${link.fallback_reason}`;
    if (!groups.has(cause)) groups.set(cause, []);
    groups.get(cause).push(link);
  }
  return [...groups.values()].map((group) => {
    const which = group.length > MOST_LISTED_LINKS
      ? format.count(group.length, "link")
      : `Ranks ${group.map((link) => link.ranks.join("–")).join(", ")}`;
    return fallback(`${which} fell back to ${format.transport(group[0].transport)}`,
      group[0].fallback_reason);
  });
}

export function showFindings(status) {
  const items = [
    ...(status.findings ?? []).toSorted((a, b) => a.harmless - b.harmless).map(finding),
    ...linkFallbacks(status.links),
  ];
  if (status.collective_fallback_reason)
    items.push(fallback("NCCL is not in use", status.collective_fallback_reason));
  const none = status.findings
    ? h("li.fine", {}, "The nodes and links were probed, and nothing is wrong.")
    : h("li", {}, "The links are probed once every worker has joined.");
  render(byId("findings"), items.length > 0 ? items : none);
}

const events = [];

// `kind` is "fine", "note" or "problem". A repeat of the latest is dropped.
export function addEvent(kind, text) {
  if (events[0]?.text === text) return;
  events.unshift({ kind, text, time: new Date().toLocaleTimeString("en-GB") });
  events.splice(MOST_EVENTS);
  render(byId("events"), events.map((event) =>
    h("li", { class: event.kind }, h("time", {}, event.time), event.text)));
}
