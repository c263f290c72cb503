// Turns successive scrapes of /metrics into the points of the charts.

const LONGEST_MS = 10 * 60 * 1000;
const WINDOW_MS = 3000;

// By name, without the prefix. Only series with no label but the model's are of use.
function parseMetrics(text) {
  const series = text.matchAll(/^ringlet:(\w+)\{model_name="(?:[^"\\]|\\.)*"\} (\S+)$/gm);
  return Object.fromEntries([...series].map(([, name, value]) => [name, Number(value)]));
}

export class History {
  // Oldest first. Each has its `time`, and lacks a value of which there was no sample.
  points = [];
  #recent = [];

  // The server is away, and its counters may begin anew.
  interrupt(now) {
    this.#recent = [];
    this.#push({ time: now });
  }

  add(text, now) {
    const metrics = parseMetrics(text);
    while (this.#recent.length > 1 && now - this.#recent[1].time >= WINDOW_MS) this.#recent.shift();
    const then = this.#recent[0];
    this.#recent.push({ metrics, time: now });
    if (!then) return;
    const growth = (name) => Math.max(0, metrics[name] - then.metrics[name]);
    const rate = (name) => (1000 * growth(name)) / (now - then.time);
    const ratio = (part, whole) => (growth(whole) > 0 ? growth(part) / growth(whole) : undefined);
    const mean = (name) => ratio(`${name}_seconds_sum`, `${name}_seconds_count`);
    this.#push({
      time: now,
      generated: rate("generation_tokens_total"),
      prompt: rate("prompt_tokens_total"),
      firstToken: mean("time_to_first_token"),
      interToken: mean("inter_token_latency"),
      reuse: ratio("prefix_cache_hits_total", "prefix_cache_queries_total"),
      kvCache: metrics.kv_cache_usage_perc,
    });
  }

  #push(point) {
    this.points.push(point);
    while (point.time - this.points[0].time > LONGEST_MS) this.points.shift();
  }
}
