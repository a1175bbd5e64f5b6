// Runs the checks whose names contain the argument, and prints a line of JSON for each.

import { checks as access } from "./access.js";
import { launch, newTab } from "./browser.js";
import { checks as groups } from "./groups.js";
import { checks as pipelines } from "./pipelines.js";
import { checks as shell } from "./shell.js";
import { checks as text } from "./text.js";
import { checks as topics } from "./topics.js";

/** @typedef {Record<string, (tab: import("./browser.js").Tab) => Promise<void>>} Checks */

/** The checks mostly wait for a refresh. Each has topics and names of its own. */
const AT_ONCE = 3;

const all = Object.entries({ ...groups, ...pipelines, ...access, ...topics, ...text, ...shell });
const waiting = all.filter(([name]) => name.includes(process.argv[2] ?? ""));
const browser = await launch();

async function work() {
  for (let next = waiting.shift(); next; next = waiting.shift()) {
    const [check, run] = next;
    const tab = await newTab(browser);
    await run(tab).catch(async (error) => {
      const shown = await tab.page.locator("body").innerText().catch(String);
      tab.faults.push(error.stack, `${tab.page.url()} shows: ${shown.replace(/\s+/g, " ").slice(-1500)}`);
    });
    console.log(JSON.stringify({ check, faults: tab.faults }));
    await tab.page.context().close();
  }
}

await Promise.all(Array.from({ length: AT_ONCE }, work)).finally(() => browser.close());
