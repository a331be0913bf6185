// The inspector's limits, at each and past it. The tests of views have that on height.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import {
  FIXTURE,
  ask,
  call,
  choose,
  inView,
  inspect,
  listen,
  press,
  see,
  started,
  test,
  viewIn,
} from "./browser.mjs";

const MIB = 1 << 20;
const range = (length) => Array.from({ length }, (_, n) => n);
const tool = (name, args = {}) => ({
  request: { method: "tools/call", params: { name, arguments: args } },
});

/** Gives a way to send what the page would. */
async function backend(t) {
  const url = new URL(await listen(t, FIXTURE));
  const origin = `http://127.0.0.1:${url.port}`;
  const headers = { origin, authorization: `Bearer ${url.hash.slice(1)}` };
  return (path, body) => fetch(`${origin}/sessions${path}`, { method: "POST", headers, body });
}

/** A page's connection, whose events are read only when one is asked for. */
async function connect(post) {
  const response = await post("", '{"capabilities":{"elicitation":{"form":{}}}}');
  const input = Readable.fromWeb(response.body).on("error", () => {});
  const reader = createInterface({ input }).on("error", () => {});
  const lines = reader[Symbol.asyncIterator]();
  async function next(...types) {
    for (;;) {
      const event = JSON.parse((await lines.next()).value);
      if (types.includes(event.type)) return event;
    }
  }
  const path = `/${(await next("opened")).session}`;
  await next("connected");
  const command = (body) => post(path, JSON.stringify(body));
  return { path, reader, next, command, start: (job, work) => command({ start: { job, work } }) };
}

test("open pages", async (t) => {
  const post = await backend(t);
  const [first] = await Promise.all(range(16).map(() => connect(post)));
  assert.match(await (await post("", '{"capabilities":{}}')).text(), /16 pages are open/);
  await first.command({ close: {} });
  await first.next("closed");
  await connect(post);
});

test("the jobs of a page, and the size of its requests", async (t) => {
  const post = await backend(t);
  const { path, start } = await connect(post);
  for (const job of range(1024)) assert.equal((await start(job, tool("endless"))).status, 204);
  assert.match(await (await start(1024, tool("endless"))).text(), /At most 1024 jobs/);

  const padded = (size) => post(path, '{"cancel":{"job":0}}'.padEnd(size));
  assert.equal((await padded(64 * MIB)).status, 204);
  assert.equal((await padded(64 * MIB + 1)).status, 413);
});

test("rounds in a call, and open questions", async (t) => {
  const { start, next, command } = await connect(await backend(t));
  async function declining(work) {
    await start(1, work);
    for (let asked = 0; ; asked++) {
      const { question, error } = await next("question", "ended");
      if (!question) return [asked, error?.message];
      await command({ answer: { question, answer: { action: "decline" } } });
    }
  }
  assert.deepEqual(await declining(tool("rounds", { count: 100 })), [100, undefined]);
  assert.deepEqual(await declining(tool("rounds", { count: 101 })), [
    100,
    "the server still asks for input after 100 rounds",
  ]);
  const asking = (count) => tool("ask", Object.fromEntries(range(count).map((n) => [n, "good"])));
  assert.deepEqual(await declining(asking(256)), [256, undefined]);
  assert.equal((await declining(asking(257)))[1], "256 questions are open already");
});

test("traffic that a page has not read", async (t) => {
  const { start, next, reader } = await connect(await backend(t));
  reader.pause();
  // The connection itself holds some more.
  const count = 84;
  await start(1, tool("shout", { count, size: MIB - 1024 }));
  // A job's id is free again once it has ended.
  while (!(await start(1, tool("endless"))).ok) await setTimeout(100);
  reader.resume();
  let heard = 0;
  for (let event; (event = await next("wire", "ended")).type === "wire"; ) {
    if (event.text.includes("notifications/odd")) heard++;
  }
  await start(2, tool("echo"));
  const missed = await next("missed");
  assert.ok(heard >= 64 && heard < count && missed.count >= count - heard, `${heard}`);
});

test("open views, and the domains in a view's policy", async (t) => {
  const { start, next } = await connect(await backend(t));
  const sites = range(65).map((n) => `https://${n}.example`);
  const long = [256, 257].map((length) => "https://a.example/".padEnd(length, "a"));
  await start(1000, tool("declare", { connectDomains: sites, frameDomains: long }));
  await next("ended");
  for (const job of range(256)) {
    await start(job, { view: "ui://reaching" });
    const { csp, dropped } = await next("sandbox", "ended");
    assert.deepEqual([csp.connectDomains, csp.frameDomains], [sites.slice(0, 64), [long[0]]]);
    assert.deepEqual(dropped, [sites[64], long[1]]);
  }
  await start(256, { view: "ui://reaching" });
  assert.equal((await next("sandbox", "ended")).error.message, "256 views are open already");
});

test("the timeline, the log and the list of tasks", async (t) => {
  const page = await inspect(t, FIXTURE);
  await page.getByRole("option", { name: "echo" }).waitFor();
  /** Hands the page events as its connection would, which is too slow for so many. */
  const emit = (count, type, { size = 0, from = 0 } = {}) =>
    page.evaluate(
      async ([count, type, size, from]) => {
        const { emit } = await import("/backend.js");
        const text = '{"jsonrpc":"2.0","method":"x"}'.padEnd(size);
        for (let n = from; n < from + count; n++) {
          const line = `${n} `.padEnd(size, "x");
          const task = { taskId: `t${n}.` };
          emit(type, { wire: { text }, stderr: { line }, task: { task } }[type]);
        }
      },
      [count, type, size, from],
    );
  const tab = (name) => page.getByRole("tab", { name });
  const counts = (name, count) => see(tab(name).locator(".count"), new RegExp(`^${count}$`));
  const clear = () => press(page, "Clear");

  for (const [most, size, left] of [
    [50_000, 0, 45_000],
    [128, MIB, 115],
  ]) {
    await clear();
    await emit(most, "wire", { size });
    await counts("Timeline", most);
    await emit(1, "wire", { size });
    await counts("Timeline", left);
  }

  await tab("Log").click();
  await clear();
  await emit(19_999, "stderr");
  await emit(1, "stderr", { size: 10_001, from: 19_999 });
  await counts("Log", 20_000);
  await page.getByRole("listbox", { name: "Log" }).getByText("19999 x").click();
  assert.equal((await page.locator(".detail:visible pre").textContent()).length, 10_000);
  await emit(1, "stderr");
  await counts("Log", 18_001);

  await emit(1000, "task");
  await choose(page, "Tasks", "t0.");
  await emit(1, "task", { from: 1000 });
  await see(page.getByRole("tabpanel", { name: "Tasks" }), "Nothing matches");
  await counts("Tasks", 1000);
});

test("a view's open requests", async (t) => {
  const run = await started(await call(await inspect(t, FIXTURE), "manual"));
  const open = (ids) =>
    ids.forEach((id) => window.send({ id, method: "tools/call", params: { name: "endless" } }));
  await inView(run, open, range(31));
  assert.ok((await ask(run, "tools/call", { name: "for-views" })).result);
  await inView(run, open, [31]);
  const { error } = await ask(run, "tools/call", { name: "for-views" });
  assert.equal(error.message, "A view may have 32 requests open");
});

test("the waits for a view to start, and to answer its teardown", async (t) => {
  const page = await inspect(t, FIXTURE);
  await page.clock.install();
  const pane = await choose(page, "Tools", "manual");
  // A tab that is in sight yields between events, and would wait for a timer.
  await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
  await page.clock.pauseAt(Date.now() + 3_600_000);
  async function after(ms) {
    await press(pane, "Call");
    const run = pane.locator(".run").first();
    await viewIn(run).locator("script").waitFor({ state: "attached" });
    await page.clock.fastForward(ms);
    return run;
  }
  await see(await after(20_010), "did not start within 20 seconds");
  assert.equal(await page.locator("iframe").count(), 0);

  const run = await started(await after(19_990));
  await ask(run, "ping");
  await press(run, "Close");
  await page.clock.fastForward(1990);
  assert.equal(await page.locator("iframe").count(), 1);
  await page.clock.fastForward(20);
  await page.locator("iframe").waitFor({ state: "detached" });
});
