// Numbers as the page writes them. Memory is in powers of two and traffic in powers of ten.

export function number(value) {
  const digits = value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits);
}

function scaled(value, step, units) {
  let unit = 0;
  for (; Math.round(value) >= step && unit + 1 < units.length; ++unit) value /= step;
  return `${number(value)} ${units[unit]}`;
}

export const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const traffic = (value) => scaled(value, 1000, ["B/s", "kB/s", "MB/s", "GB/s"]);
export const seconds = (value) => scaled(1000 * value, 1000, ["ms", "s"]);
export const tokenRate = (value) => `${number(value)} tokens/s`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

const LONGEST_HOST = 12;

// The hosts of a cluster usually share their domain, and differ at the end of the rest.
export function shortHost(host) {
  if (host.length <= LONGEST_HOST) return host;
  const name = [...host.split(".")[0]];
  if (name.length > LONGEST_HOST)
    name.splice(LONGEST_HOST / 2, name.length - LONGEST_HOST + 1, "…");
  return name.join("");
}

const TRANSPORTS = { shm: "SHM", verbs: "RoCE", ucx: "UCX", tcp: "TCP", nccl: "NCCL" };
export const transport = (name) => TRANSPORTS[name] ?? name;
