// Calls to the node. docs/api.md describes the routes.

export class ApiError extends Error {
  /** @param {number} status 0 if the node did not answer. @param {string} message @param {any} [body] */
  constructor(status, message, body) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

/** Fires `unauthorized` when the node asks for a login, and `change` after a call that may have changed something. */
export const events = new EventTarget();

/**
 * A template tag for addresses, which encodes every value.
 * @param {TemplateStringsArray} parts @param {(string | number)[]} values
 */
export function url(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** A query string of the values that are set. @param {Record<string, string | number | null | undefined>} values */
export function query(values) {
  const pairs = Object.entries(values).map(([name, value]) => [name, String(value ?? "")]);
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value !== "")));
  return text && `?${text}`;
}

/** Resolves when the answer has begun. @param {string} method @param {string} path @param {unknown} [body] @param {AbortSignal} [signal] */
export async function request(method, path, body, signal) {
  // A browser would resolve such a name, and call another route.
  if (/\/\.\.?(\/|$)/.test(path.split("?")[0])) {
    throw new ApiError(400, "A browser cannot address a name that is only dots. Use the kasen command.");
  }
  const headers = { "X-Kasen-Console": "1", "Content-Type": "application/json" };
  const response = await fetch(path, {
    method,
    headers,
    body: JSON.stringify(body),
    signal,
    cache: "no-store",
  }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "The node does not answer. Check that it is running.");
  });
  if (method !== "GET") events.dispatchEvent(new Event("change"));
  if (response.ok) return response;
  if (response.status === 401) events.dispatchEvent(new Event("unauthorized"));
  const refusal = await response.json().catch(() => null);
  throw new ApiError(response.status, refusal?.message ?? `The node answered ${response.status}.`, refusal);
}

/** @param {string} method @param {string} path @param {unknown} [body] @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function call(method, path, body, signal) {
  const text = await (await request(method, path, body, signal)).text();
  return text === "" ? null : JSON.parse(text);
}

/** @param {string} path @param {AbortSignal} [signal] */
export function get(path, signal) {
  return call("GET", path, undefined, signal);
}

/** A plain link could not send the console's header, or show a refusal. @param {string} path @param {string} name */
export async function download(path, name) {
  const response = await request("GET", path);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return response.headers;
}

/** @param {unknown} error */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}
