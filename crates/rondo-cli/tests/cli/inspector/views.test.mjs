import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import {
  FIXTURE,
  call,
  inView,
  inspect,
  output,
  press,
  see,
  switchOff,
  test,
  viewIn,
} from "./browser.mjs";

/** Starts the fixture's view that does nothing by itself. */
async function started(run, appCapabilities = {}) {
  await viewIn(run).locator("script").waitFor({ state: "attached" });
  await viewIn(run)
    .locator("body")
    .evaluate(async (_, appCapabilities) => {
      await window.request("ui/initialize", { appCapabilities });
      window.ready();
    }, appCapabilities);
  return run;
}

const ask = (run, method, params) =>
  inView(run, (args) => window.request(...args), [method, params]);

const notices = (run) =>
  inView(run, async () => {
    await window.request("ping");
    return window.heard.filter(({ method }) => /tool-/.test(method));
  });

const height = (run) => run.locator("iframe").evaluate((frame) => frame.clientHeight);

/** A site on loopback that notes each path that it is asked for. */
async function site(t) {
  const asked = [];
  const server = createServer((request, response) => {
    asked.push(request.url);
    response.writeHead(200, { "access-control-allow-origin": "*" }).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return { asked, origin: `http://127.0.0.1:${server.address().port}` };
}

test("a view on the ext-apps package gets input, result, theme, size, tools and teardown", async (t) => {
  const page = await inspect(t, FIXTURE);
  const run = await call(page, "official", { city: "Oslo" });
  await see(viewIn(run), /input Oslo\s+result sunny/);
  await press(viewIn(run), "Refresh");
  await see(viewIn(run), "called fresh");
  await press(page, "Use the dark theme");
  await see(viewIn(run), "theme dark");
  await page.waitForFunction(
    () => Math.abs(document.querySelector("iframe").clientHeight - 340) < 10,
  );
  await press(run, "Close");
  await page.getByRole("tab", { name: "Log" }).click();
  await see(page.getByRole("listbox", { name: "Log" }), "ui://official: torn down");

  await switchOff(page, "Views");
  assert.equal(await output(await call(page, "official")), "sunny");
  assert.equal(await page.locator(".view").count(), 0);
});

test("a view hears nothing until it is ready, and then its input before the end", async (t) => {
  const page = await inspect(t, FIXTURE);
  let run = await call(page, "manual", { n: 1 });
  await output(run);
  assert.deepEqual(
    await viewIn(run)
      .locator("body")
      .evaluate(() => window.heard),
    [],
  );
  let [input, end, ...rest] = await notices(await started(run));
  assert.deepEqual(
    [input.method, input.params],
    ["ui/notifications/tool-input", { arguments: { n: 1 } }],
  );
  assert.deepEqual(
    [end.method, end.params.content[0].text, rest],
    ["ui/notifications/tool-result", "early", []],
  );

  run = await call(page, "endless");
  await press(run, "Cancel");
  await see(run, "Cancelled");
  [input, end] = await notices(await started(run));
  assert.deepEqual(
    [input.method, end.method],
    ["ui/notifications/tool-input", "ui/notifications/tool-cancelled"],
  );
});

test("a view has an origin and storage of its own", async (t) => {
  const page = await inspect(t, FIXTURE);
  const look = () => {
    const found = localStorage.getItem("mark");
    localStorage.setItem("mark", "set");
    try {
      return top.sessionStorage.token;
    } catch (error) {
      return [found, sessionStorage.length, error.name];
    }
  };
  for (let instance = 0; instance < 2; instance++) {
    const run = await started(await call(page, "manual"));
    assert.deepEqual(await inView(run, look), [null, 0, "SecurityError"]);
  }
});

test("a view reaches only the sites that it declared well", async (t) => {
  const [page, good, other] = await Promise.all([inspect(t, FIXTURE), site(t), site(t)]);
  const reach = async (origins) => {
    const tried = origins.flatMap((origin) => [
      fetch(`${origin}/fetch`),
      parent.fetch(`${origin}/proxy`),
      Object.assign(new Image(), { src: `${origin}/image` }).decode(),
    ]);
    await Promise.allSettled(tried);
  };
  const origins = [good.origin, other.origin];
  await inView(await started(await call(page, "manual")), reach, origins);
  assert.deepEqual([good.asked, other.asked], [[], []]);

  const smuggled = [
    `${good.origin} ${other.origin}`,
    `a.example; img-src ${other.origin}`,
    "'self'",
    "*",
    "http:",
    5,
  ];
  await output(
    await call(page, "declare", {
      connectDomains: [good.origin, ...smuggled],
      resourceDomains: ["*"],
    }),
  );
  const run = await started(await call(page, "reaching"));
  await inView(run, reach, origins);
  assert.deepEqual([good.asked.sort(), other.asked], [["/fetch", "/proxy"], []]);
  await see(run, `It may use ${good.origin}, camera`);
  await see(run, "Left out of its policy");
  const features = await inView(run, () =>
    ["camera", "microphone"].map((name) => document.featurePolicy.allowsFeature(name)),
  );
  assert.deepEqual(features, [true, false]);
});

test("a view calls only the tools that are meant for views", async (t) => {
  const page = await inspect(t, FIXTURE);
  const run = await started(await call(page, "manual"));
  for (const name of ["for-model", "unknown"]) {
    assert.match((await ask(run, "tools/call", { name })).error.message, /no tool .* for views/);
  }
  assert.equal(
    (await ask(run, "tools/call", { name: "for-views" })).result.content[0].text,
    "fresh",
  );
  assert.equal((await ask(run, "tasks/cancel", { taskId: "t1" })).error.code, -32601);
  await page.getByLabel("Search tools").fill("for-");
  await see(page.getByRole("option", { name: "for-views" }), "app only");
});

test("messages from other windows, and a view's sandbox messages, go nowhere", async (t) => {
  const page = await inspect(t, FIXTURE);
  const run = await started(await call(page, "manual"));
  await page.evaluate(() => {
    window.seen = [];
    addEventListener("message", ({ data }) => window.seen.push(data.method));
  });
  const heard = await inView(run, async () => {
    const forged = { jsonrpc: "2.0", id: "forged", method: "ping" };
    top.postMessage(forged, "*");
    window.send({
      method: "ui/notifications/sandbox-resource-ready",
      params: { html: "replaced" },
    });
    window.send({ method: "ui/notifications/sandbox-proxy-ready" });
    await window.request("ping");
    return window.heard.map(({ id }) => id);
  });
  await page.evaluate(() => postMessage({ jsonrpc: "2.0", id: "forged", method: "ping" }, "*"));
  assert.ok(!heard.includes("forged"));
  await ask(run, "ping");
  assert.ok(await inView(run, () => window.heard.every(({ id }) => id !== "forged")));
  assert.deepEqual([...new Set(await page.evaluate(() => window.seen))], ["ping"]);
});

test("links need consent, sizes are clamped, and teardown has a deadline", async (t) => {
  const [page, target] = await Promise.all([inspect(t, FIXTURE), site(t)]);
  const run = await started(await call(page, "manual"), {
    availableDisplayModes: ["inline", "fullscreen"],
  });
  for (const url of ["javascript:alert(1)", "data:text/html,x", "/"]) {
    assert.match((await ask(run, "ui/open-link", { url })).error.message, /Only http/);
  }
  const opening = ask(run, "ui/open-link", { url: `${target.origin}/page` });
  await see(run, `${target.origin}/page`);
  assert.deepEqual(target.asked, []);
  const [opened] = await Promise.all([
    page.context().waitForEvent("page"),
    run.getByRole("link", { name: "Open" }).click(),
  ]);
  assert.deepEqual((await opening).result, {});
  assert.equal(await opened.evaluate(() => window.opener), null);
  await opened.close();

  for (const [wanted, given] of [
    [300, 300],
    [1e9, 1200],
    [-5, 40],
    ["9em", 40],
  ]) {
    await inView(
      run,
      (height) => window.send({ method: "ui/notifications/size-changed", params: { height } }),
      wanted,
    );
    await ask(run, "ping");
    assert.equal(await height(run), given);
  }
  assert.equal((await ask(run, "ui/request-display-mode", { mode: "pip" })).result.mode, "inline");
  assert.equal(
    (await ask(run, "ui/request-display-mode", { mode: "fullscreen" })).result.mode,
    "fullscreen",
  );
  assert.ok((await height(run)) > 700);
  await press(run, "Leave full screen");

  await press(run, "Close");
  await page.locator("iframe").waitFor({ state: "detached" });
  await page.getByLabel("Filter the timeline").fill("teardown");
  await see(page.locator(".message"), "ui/resource-teardown");
});
