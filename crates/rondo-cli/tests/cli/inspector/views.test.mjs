import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import {
  FIXTURE,
  ask,
  call,
  inView,
  inspect,
  output,
  press,
  see,
  started,
  switchOff,
  test,
  viewIn,
} from "./browser.mjs";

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
  await viewIn(run).locator("script").waitFor({ state: "attached" });
  await press(page, "Use the dark theme");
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

test("a view whose sandbox is out of reach runs nowhere else", async (t) => {
  const page = await inspect(t, FIXTURE);
  const isSandbox = ({ hostname }) => hostname.endsWith(".rondo.localhost");
  await page.route(isSandbox, (route) => route.abort());
  await page.clock.install();
  const [run] = await Promise.all([call(page, "manual"), page.waitForEvent("requestfailed")]);
  assert.equal(await output(run), "early");
  await page.clock.fastForward(20_000);
  await see(run, "did not start within 20 seconds");
  assert.equal(await page.locator("iframe").count(), 0);
  assert.equal(await page.evaluate(() => window.heard), undefined);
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
  const retry = { name: "params", requestState: "kept", inputResponses: {} };
  const { content } = (await ask(run, "tools/call", retry)).result;
  assert.deepEqual(Object.keys(JSON.parse(content[0].text)).sort(), ["_meta", "arguments", "name"]);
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
    [1200, 1200],
    [40, 40],
    [1201, 1200],
    [39, 40],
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

test("a view gets a tool's error whole, and hears of a failure as a cancellation", async (t) => {
  const page = await inspect(t, FIXTURE);
  const endOf = async (tool, state) => {
    const run = await call(page, tool);
    await see(run, state);
    const [, end, ...rest] = await notices(await started(run));
    assert.deepEqual(rest, []);
    return end;
  };
  const { method, params } = await endOf("failing", "Tool error");
  assert.deepEqual(
    [method, params.isError, params.content[0].text, params.structuredContent, params._meta],
    ["ui/notifications/tool-result", true, "no", { n: 1 }, { k: 2 }],
  );
  assert.equal((await endOf("refused", "Failed")).method, "ui/notifications/tool-cancelled");
});

test("a view is text or a blob at a ui:// URI, inside a sandboxed proxy of another origin", async (t) => {
  const page = await inspect(t, FIXTURE);
  await see(await call(page, "web"), "its URI does not start with ui://");
  await page.evaluate(() => addEventListener("message", ({ data }) => (window.first ??= data)));
  const run = await call(page, "encoded");
  await see(viewIn(run), "größer");
  const first = await page.evaluate(() => window.first);
  assert.equal(first.method, "ui/notifications/sandbox-proxy-ready");
  const proxy = run.locator("iframe");
  assert.notEqual(new URL(await proxy.getAttribute("src")).origin, new URL(page.url()).origin);
  for (const frame of [proxy, run.frameLocator("iframe").locator("iframe")]) {
    const allowed = await frame.getAttribute("sandbox");
    assert.equal(allowed, "allow-scripts allow-same-origin allow-forms");
  }
});

test("each list of a view's policy allows its own kind of thing, and none allows objects", async (t) => {
  const [page, target] = await Promise.all([inspect(t, FIXTURE), site(t)]);
  const kinds = {
    "img-src": ["img", "src"],
    "script-src-elem": ["script", "src"],
    "style-src-elem": ["link", "href"],
    "media-src": ["audio", "src"],
    "frame-src": ["iframe", "src"],
    "object-src": ["object", "data"],
    "base-uri": ["base", "href"],
  };
  const load = ([kinds, origin]) => {
    window.blocked = [];
    addEventListener("securitypolicyviolation", (it) => window.blocked.push(it.effectiveDirective));
    for (const [kind, [tag, member]] of Object.entries(kinds)) {
      const members = { rel: "stylesheet", [member]: `${origin}/${kind}` };
      document.body.append(Object.assign(document.createElement(tag), members));
    }
    // A base is never fetched.
    return document.baseURI === `${origin}/base-uri` ? ["base-uri"] : [];
  };
  for (const [list, allowed] of [
    ["none", []],
    ["resourceDomains", ["img-src", "media-src", "script-src-elem", "style-src-elem"]],
    ["frameDomains", ["frame-src"]],
    ["baseUriDomains", ["base-uri"]],
  ]) {
    await output(await call(page, "declare", { [list]: [target.origin] }));
    const run = await started(await call(page, list === "none" ? "manual" : "reaching"));
    target.asked.length = 0;
    const based = await inView(run, load, [kinds, target.origin]);
    const taken = () => new Set([...based, ...target.asked.map((path) => path.slice(1))]);
    let blocked = [];
    while (new Set([...blocked, ...taken()]).size < Object.keys(kinds).length) {
      blocked = await inView(run, () => window.blocked);
    }
    assert.deepEqual([...taken()].sort(), allowed);
  }
});

test("a view stays in the modes that it declared, and is told before the connection takes it away", async (t) => {
  const page = await inspect(t, FIXTURE);
  const run = await started(await call(page, "manual"), { availableDisplayModes: ["inline"] });
  const { result } = await ask(run, "ui/request-display-mode", { mode: "fullscreen" });
  assert.deepEqual(result, { mode: "inline" });
  assert.equal(await page.locator(".fullscreen").count(), 0);

  await inView(run, () =>
    addEventListener("message", ({ data: { id, method } }) => {
      if (method !== "ui/resource-teardown") return;
      window.send({ method: "notifications/message", params: { level: "info", data: "told" } });
      window.send({ id, result: {} });
    }),
  );
  await press(page, "Reconnect");
  await page.locator("iframe").waitFor({ state: "detached" });
  await page.getByRole("tab", { name: "Log" }).click();
  await see(page.getByRole("listbox", { name: "Log" }), "ui://manual: told");
});
