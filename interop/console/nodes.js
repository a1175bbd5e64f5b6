// The nodes that xtask has started, and ways to set things up on the open ones without the console.

import { execFileSync } from "node:child_process";
import { setTimeout } from "node:timers/promises";

const PATIENCE_MS = 30_000;

/** @param {string} name */
function variable(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; run this by \`cargo xtask interop console\``);
  return value;
}

/** @param {string} name */
function node(name) {
  const [url, bootstrap] = [variable(`${name}_URL`), variable(`${name}_BOOTSTRAP`)];
  return {
    url,
    bootstrap,
    /** Runs the `kasen` command. @param {string[]} args */
    kasen: (args, input = "") =>
      execFileSync(variable("KASEN"), [...args, "--bootstrap-server", bootstrap], {
        input,
        encoding: "utf8",
        stdio: "pipe",
        timeout: PATIENCE_MS,
      }),
    /** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
    async call(method, path, body) {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch(url + path, {
        method,
        headers,
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(PATIENCE_MS),
      });
      const text = await response.text();
      if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
      return text && JSON.parse(text);
    },
    /** Makes a topic of one partition, with a record for each line. @param {string} topic @param {string[]} lines */
    seed(topic, lines) {
      this.kasen(["topic", "create", topic, "--partitions", "1"]);
      this.kasen(["produce", topic], lines.map((line) => `${line}\n`).join(""));
    },
  };
}

/** It has every service, and no login. */
export const open = node("OPEN");
/** Its only service is the console. */
export const bare = node("BARE");
/** One of three with TLS, logins and ACLs. The users are those of docs/testing.md. */
export const secured = { url: variable("SECURED_URL") };

/** @param {string} what @param {() => Promise<unknown>} isSo */
export async function eventually(what, isSo) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await isSo())) {
    if (Date.now() > deadline) throw new Error(`waited in vain for ${what}`);
    await setTimeout(100);
  }
}

/** @param {number} count @param {(index: number) => string} line */
export const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index));
