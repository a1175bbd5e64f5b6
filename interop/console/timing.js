// For `cargo xtask bench console`: prints how long each page of the node in the argument takes to show its data.

import { launch, newTab } from "./browser.js";

const PAGES = [
  ...["", "flow", "nodes", "topics", "groups", "group?id=group-0", "schemas", "sql", "queries"],
  ...["connectors", "mirrors", "users", "acls", "topics/topic-0"],
  ...["records", "groups", "skew", "settings"].map((tab) => `topics/topic-0/${tab}`),
];

const node = { url: process.argv[2] };
/** @param {string} path @param {number} ms */
const print = (path, ms) => console.log(JSON.stringify({ path, seconds: ms / 1000 }));

const browser = await launch();
try {
  const tab = await newTab(browser);
  // The browser's own start is not the console's.
  await tab.open(node, "/ui/sql");
  for (const path of PAGES.map((page) => `/ui/${page}`)) {
    const began = performance.now();
    await tab.open(node, path);
    await tab.page.waitForSelector("main:has(h1):not(:has(.loading))");
    await tab.page.evaluate(() => new Promise((resolve) => requestAnimationFrame(resolve)));
    print(path, performance.now() - began);
    if (await tab.page.getByRole("alert").count()) tab.faults.push(`${path} shows an error`);
  }
  if (tab.faults.length > 0) throw new Error(tab.faults.join("\n"));
} finally {
  await browser.close();
}

const began = performance.now();
const metrics = await (await fetch(`${node.url}/metrics`)).text();
print("/metrics", performance.now() - began);
if (!metrics.includes('consumergroup="group-0"')) throw new Error("the metrics lack the groups");
