// Draws the ranks on a circle, and the links between them.

import { byId, h, render } from "./dom.js";
import * as format from "./format.js";

// Beyond these counts the labels would overlap, and are left to tooltips and the list of ranks.
const MOST_NAMED_NODES = 12;
const MOST_LABELLED_LINKS = 8;
const MOST_ANIMATED_LINKS = 66;

class Layout {
  constructor(count) {
    this.count = count;
    this.named = count <= MOST_NAMED_NODES;
    this.tight = count > 4;
    this.radius = count === 1 ? 0 : this.named ? 126 : 162;
    this.nodeRadius = this.tight ? Math.min(17, 400 / count) : [56, 42, 30, 27][count - 1];
  }

  // `place` is a rank, or lies between two. Rank 0 is at the top, or with two ranks on the left.
  point(place, radius = this.radius) {
    const angle = 2 * Math.PI * (place / this.count - (this.count === 2 ? 0.5 : 0.25));
    return [radius * Math.cos(angle), radius * Math.sin(angle)];
  }

  // Neighbours are joined along the circle, and others across it.
  route([a, b]) {
    const [from, to] = [this.point(a), this.point(b)];
    if (this.count > 2 && (b - a === 1 || b - a === this.count - 1)) {
      const clockwise = b - a === 1;
      const path = `M${from}A${this.radius},${this.radius} 0 0 ${Number(clockwise)} ${to}`;
      return { path, middle: this.point((clockwise ? a : b) + 0.5), across: false };
    }
    // Diameters share their middle.
    const along = this.count > 2 && 2 * (b - a) === this.count ? 0.35 + 0.3 * (a % 2) : 0.5;
    const middle = from.map((start, axis) => start + along * (to[axis] - start));
    return { path: `M${from}L${to}`, middle, across: true };
  }
}

function linkTraffic(link) {
  if (link.broken) return "down";
  if (link.rate === null) return "";
  return link.rate > 0 ? format.traffic(link.rate) : "idle";
}

function drawLink(link, route, classes) {
  const kind = [link.transport, link.broken && "broken", link.rate > 0 && "busy"];
  const title = `Ranks ${link.ranks.join(" and ")}: ${format.transport(link.transport)}`;
  return h("path.link", { d: route.path, class: [kind, route.across && "across", classes] },
    h("title", {}, `${title} ${linkTraffic(link)}`));
}

function drawLinkLabel(link, route, layout) {
  const traffic = linkTraffic(link);
  const kind = [link.transport, link.broken && "broken", link.fallback_reason && "fallback"];
  const transform = `translate(${route.middle}) scale(${layout.tight ? 0.82 : 1})`;
  return h("g.link-label", { transform, class: kind },
    h("rect", { x: -34, y: traffic ? -16 : -10, width: 68, height: traffic ? 32 : 20, rx: 8 }),
    h("text.name", { y: traffic ? -6 : 0 }, format.transport(link.transport)),
    h("text", { y: 7 }, traffic));
}

function drawHost(node, place, layout) {
  const name = format.shortHost(node.host);
  const [dx, dy] = layout.count <= 2 ? [0, 1] : layout.point(place, 1);
  // A name lies beside its node only where the circle leaves no room above or below.
  const beside = Math.abs(dy) < 0.45 || (layout.tight && Math.abs(dx) > 0.3);
  const gap = layout.nodeRadius + (beside ? 8 : 15);
  const outward = beside ? Math.sign(dx) * gap : 32 * dx;
  const room = 222 - Math.abs(layout.point(place)[0]) - (beside ? gap : 0);
  // A character is at most about 0.6 of the font's size wide.
  const size = Math.min(13, ((beside ? 1 : 2) * room) / (0.6 * (name.length || 1)));
  return h("text.host", {
    x: outward,
    y: beside ? gap * dy * 0.6 : Math.sign(dy) * gap,
    class: beside && (dx > 0 ? "right" : "left"),
    "--size": `${size}px`,
  }, name);
}

function drawNode(node, place, layout, { selected, select }) {
  const r = layout.nodeRadius;
  const arc = (kind, share = 0, after = 0) =>
    h("circle.gauge", { r, pathLength: 1, class: kind, "--share": share, "--after": after });
  const label = {
    lost: "×",
    joined: node.rank === undefined && "✓",
    loading: !layout.tight && format.percent(node.loaded),
  }[node.state];
  const title = [node.rank !== undefined && `Rank ${node.rank}`, node.host, node.state];
  return h("g.node", {
    transform: `translate(${layout.point(place)})`,
    class: [`is-${node.state}`, place === selected && "selected"],
    "--radius": `${r}px`,
    onclick: () => select(place),
  },
    h("title", {}, title.filter(Boolean).join(", ")),
    h("circle.body", { r }),
    arc("waiting", node.waiting, node.computing),
    arc("computing", node.computing),
    arc("loading", node.state === "loading" ? node.loaded : 0),
    h("text.number", {}, label || node.rank),
    layout.named && drawHost(node, place, layout));
}

function drawThroughput(tokensPerSecond) {
  return h("g.throughput", {},
    h("text.value", { y: -6 }, format.number(tokensPerSecond)),
    h("text", { y: 20 }, "tokens/s"));
}

// `selection` has the place in the ring that is `selected`, or null, and a way to `select` one.
export function showRing(status, { ring, links }, selection, tokensPerSecond) {
  const layout = new Layout(ring.length);
  const routes = links.map((link) => layout.route(link.ranks));
  const hollow = ring.length > 2 && !routes.some((route) => route.across);
  const emphasis = (link) =>
    selection.selected !== null && (link.ranks.includes(selection.selected) ? "chosen" : "faded");
  const crowded = links.length > MOST_ANIMATED_LINKS;
  render(byId("ring"),
    h("g", { class: crowded && "crowded", "--faint": Math.min(0.5, 6 / ring.length) },
      status.ranks.length === 0 && h("circle.outline", { r: layout.radius }),
      links.map((link, index) => drawLink(link, routes[index], emphasis(link)))),
    h("g", {}, links.length <= MOST_LABELLED_LINKS &&
      links.map((link, index) => drawLinkLabel(link, routes[index], layout))),
    h("g", {}, ring.map((node, place) => drawNode(node, place, layout, selection))),
    hollow && status.state === "serving" && tokensPerSecond !== null &&
      drawThroughput(tokensPerSecond));

  const used = [...new Set(links.map((link) => link.transport))];
  render(byId("transports"), used.map((name) => {
    const own = links.filter((link) => link.transport === name);
    const total = own.reduce((sum, link) => sum + link.rate, 0);
    return h("span", { class: name },
      format.count(own.length, `${format.transport(name)} link`),
      total > 0 && `, ${format.traffic(total)} in all`);
  }));
  const shape = ring.length === 3 && status.shape === "mesh" ? "ring" : status.shape; // It is both.
  render(byId("shape"), ring.length > 2 && shape && `${shape} topology`);
}
