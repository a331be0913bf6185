// How the inspector's page responds with 2,000 tools and 10,000 timeline entries.
//
//     RONDO=target/debug/rondo .tools/bin/node bench/inspector.mjs

import { loadavg } from "node:os";
import {
  FIXTURE,
  call,
  inspect,
  output,
  see,
  test,
} from "../crates/rondo-cli/tests/cli/inspector/browser.mjs";

const TOOLS = 2000;
const ENTRIES = 10_000;
const REPEATS = 50;

/** Runs in the page: the time from each action until the frame that shows it has been painted. */
async function interact(repeats) {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const named = (label) => document.querySelector(`[aria-label="${label}"]:not([role=tabpanel])`);
  const type = (label, value) =>
    Object.assign(named(label), { value }).dispatchEvent(new Event("input"));
  const down = (label) =>
    named(label).dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
  const actions = {
    "Search the tools": (n) => type("Search tools", n % 2 ? "" : `kind ${n}`),
    "Open the next tool": () => down("Tools"),
    "Filter the timeline": (n) => type("Filter the timeline", n % 2 ? "" : `step ${n}`),
    "Jump in the timeline": (n) => (named("Timeline").scrollTop = ((n * 7919) % 10_000) * 28),
    "Open the next message": () => down("Timeline"),
  };
  const times = {};
  for (const [name, act] of Object.entries(actions)) {
    times[name] = [];
    for (let n = 0; n < repeats; n++) {
      const began = performance.now();
      act(n);
      await painted();
      times[name].push(performance.now() - began);
    }
  }
  return times;
}

test("a large server and a long timeline", async (t) => {
  const page = await inspect(t, [...FIXTURE, `${TOOLS}`]);
  await see(page.getByRole("tab", { name: "Tools" }), /2\d{3}/);
  await page.evaluate(() => {
    window.stalls = [];
    const note = (tasks) => window.stalls.push(...tasks.getEntries().map((task) => task.duration));
    new PerformanceObserver(note).observe({ type: "longtask" });
  });
  const run = await call(page, "flood", { count: ENTRIES });
  await output(run);
  const took = (await run.locator(".hint").first().textContent()).split(" · ")[1];
  const stall = await page.evaluate(() => Math.max(0, ...window.stalls.splice(0)));
  console.log(`${ENTRIES} messages arrived in ${took}; longest task over 50 ms: ${stall} ms`);

  console.log("| Action | Median, ms | Slowest, ms |\n|---|---|---|");
  for (const [name, times] of Object.entries(await page.evaluate(interact, REPEATS))) {
    times.sort((a, b) => a - b);
    console.log(`| ${name} | ${times[REPEATS / 2].toFixed(0)} | ${times.at(-1).toFixed(0)} |`);
  }
  console.log(`Rows in the page: ${await page.locator("[role=option]").count()}`);
  console.log(`Load average: ${loadavg()[0].toFixed(1)}`);
});
