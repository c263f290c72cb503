// Requests to the server, and the API key that goes with them.

const KEY_ITEM = "ringlet-api-key";
const POLL_DEADLINE_MS = 4000;
// The server breaks a stream's silences every 3 s.
const STREAM_SILENCE_MS = 60000;

// The server answered, and said no. `status` is 0 for an error within a stream.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A browser may forbid storage. The key then lasts until the page is reloaded.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let key = withStorage((storage) => storage.getItem(KEY_ITEM));

export const hasKey = () => Boolean(key);

export function setKey(value) {
  key = value;
  withStorage((storage) => (key ? storage.setItem(KEY_ITEM, key) : storage.removeItem(KEY_ITEM)));
}

async function request(path, options) {
  const headers = { ...options.headers };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { ...options, headers, cache: "no-store" });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.error?.message ?? `HTTP status ${response.status}.`);
}

export async function getText(path) {
  const response = await request(path, { signal: AbortSignal.timeout(POLL_DEADLINE_MS) });
  return response.text();
}

// Yields the JSON of each server-sent event. `controller` can abort it, and does at the end.
export async function* streamEvents(path, body, controller) {
  let deadline;
  const renewDeadline = () => {
    clearTimeout(deadline);
    deadline = setTimeout(() => controller.abort(new Error("Timed out.")), STREAM_SILENCE_MS);
  };
  try {
    renewDeadline();
    const response = await request(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: controller.signal,
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; renewDeadline()) {
      const { value, done } = await reader.read();
      if (done) throw new Error("The stream broke off.");
      const lines = (rest + value).split("\n");
      rest = lines.pop();
      for (const line of lines.filter((each) => each.startsWith("data: "))) {
        if (line === "data: [DONE]") return;
        const event = JSON.parse(line.slice("data: ".length));
        if (event.error) throw new Refusal(0, event.error.message);
        yield event;
      }
    }
  } finally {
    clearTimeout(deadline);
    controller.abort();
  }
}
