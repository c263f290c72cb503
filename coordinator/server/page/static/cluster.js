// Turns successive answers of /status into what is drawn: nodes and links, with their rates.

// Six heartbeats, so that one more or less hardly moves a rate.
const WINDOW_MS = 3000;

const sameWorker = (a, b) => a.host === b.host && a.pid === b.pid;
// Another coordinator counts its epochs anew.
const sameRing = (a, b) => a.epoch === b?.epoch && a.ranks.length === b.ranks.length &&
  a.links.length === b.links.length && a.ranks.every((rank, i) => sameWorker(rank, b.ranks[i]));
const liveWorkers = (status) => [...status.ranks.filter((rank) => !rank.lost), ...status.spares];

export class Cluster {
  #recent = []; // Of this epoch's time in service, oldest first.
  #previous = null;
  #lostHosts = []; // Of workers that have gone and not come back.

  // After a gap, in which the counters may have begun anew.
  forgetRates() {
    this.#recent = [];
  }

  // Gives `ring`, the nodes in rank order; `aside`, the others; and `links`. A node's `state` is
  // serving, loading, joined, spare, lost or awaited. An unknown rate is null.
  update(status, now) {
    this.#trackLosses(status);
    if (status.state !== "serving" || !sameRing(status, this.#previous)) this.forgetRates();
    this.#previous = status;
    while (this.#recent.length > 1 && now - this.#recent[1].time >= WINDOW_MS) this.#recent.shift();
    const then = this.#recent[0];
    if (status.state === "serving") this.#recent.push({ status, time: now });
    const rate = (read) =>
      then ? (1000 * Math.max(0, read(status) - read(then.status))) / (now - then.time) : null;
    return { ...this.#nodes(status, rate), links: describeLinks(status, rate) };
  }

  #nodes(status, rate) {
    const others = (state) => status.spares.map((worker) => ({ ...worker, state }));
    const absent = Math.max(0, status.world_size - status.ranks.length - status.spares.length);
    if (status.ranks.length === 0) {
      const all = [...others("joined"), ...Array(absent).fill({ state: "awaited", host: "" })];
      return { ring: all.slice(0, status.world_size), aside: all.slice(status.world_size) };
    }
    // A ring that was planned anew without a worker has no rank for it.
    const lost = Array.from({ length: absent }, (_, index) => ({
      state: "lost",
      host: this.#lostHosts[index] ?? "",
    }));
    const formed = status.state === "serving" || status.state === "loading";
    return {
      ring: status.ranks.map((rank) => describeRank(status, rank, rate)),
      aside: [...lost, ...others(formed ? "spare" : "joined")],
    };
  }

  #trackLosses(status) {
    const [before, after] = [this.#previous ?? status, status].map(liveWorkers);
    for (const rank of this.#previous?.ranks ?? []) {
      if (!rank.lost && !after.some((each) => sameWorker(each, rank)))
        this.#lostHosts.push(rank.host);
    }
    for (const worker of after) {
      const index = this.#lostHosts.indexOf(worker.host);
      if (index >= 0 && !before.some((each) => sameWorker(each, worker)))
        this.#lostHosts.splice(index, 1);
    }
    if (after.length >= status.world_size) this.#lostHosts = [];
  }
}

function describeRank(status, rank, rate) {
  if (rank.lost) return { ...rank, state: "lost" };
  if (status.state === "loading") return { ...rank, state: "loading" };
  if (!rank.plan) return { ...rank, state: "joined" };
  const computing = rate((each) => each.ranks[rank.rank].compute_seconds) ?? 0;
  const waiting = rate((each) => each.ranks[rank.rank].wait_seconds) ?? 0;
  // A long step is counted all at once, at its end.
  const whole = Math.max(1, computing + waiting);
  return { ...rank, state: "serving", computing: computing / whole, waiting: waiting / whole };
}

function describeLinks(status, rate) {
  const nccl = status.collective === "nccl"; // Its bytes are not counted.
  return status.links.map((link, index) => {
    const sent = (end) => (nccl ? null : rate((each) => each.links[index].sent_bytes[end]));
    const rates = [sent(0), sent(1)];
    return {
      ...link,
      transport: nccl ? "nccl" : link.transport,
      broken: link.ranks.some((rank) => status.ranks[rank].lost),
      rates,
      rate: rates[0] === null ? null : rates[0] + rates[1],
    };
  });
}
