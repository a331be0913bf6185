import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { setTimeout } from "node:timers/promises";
import { expand } from "../../../../rondo-inspector/web/sections/template.js";
import {
  FIXTURE,
  call,
  choose,
  inspect,
  listen,
  newPage,
  npmBin,
  output,
  press,
  reconnecting,
  see,
  serve,
  test,
} from "./browser.mjs";

const EVERYTHING = ["--", process.execPath, npmBin("mcp-server-everything")];
const MARKUP = `<img src=x onerror="window.injected=1"><b>bold</b>`;
const question = (page) => page.locator(".question:visible");

async function log(page) {
  await page.getByRole("tab", { name: "Log" }).click();
  return page.getByRole("listbox", { name: "Log" });
}

test("an old server's tools, prompts and resources work, by keyboard too", async (t) => {
  const page = await inspect(t, EVERYTHING);
  await see(page.locator(".identity"), "2025-11-25");
  await page.getByRole("option", { name: "get-sum" }).waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("get-sum\n2");
  await page.keyboard.press("Tab");
  await page.keyboard.type("3.5\n");
  assert.match(await output(page.locator(".run:visible")), /is 5\.5/);

  let run = await call(page, "get-tiny-image");
  assert.ok(
    await run.locator("img").evaluate((image) => image.decode().then(() => image.naturalWidth)),
  );
  run = await call(page, "get-structured-content", { location: "Chicago" });
  await see(run.locator("figure", { hasText: "Structured content" }), '"humidity":');
  run = await call(page, "trigger-long-running-operation", { duration: 1000, steps: 5000 });
  await see(run, /\d+ of 5000/);
  await press(run, "Cancel");
  await see(run, "Cancelled");
  await page.getByLabel("Filter the timeline").fill("cancelled");
  await see(page.locator(".group"), "tools/call trigger-long-running-operation");

  let pane = await choose(page, "Prompts", "completable-prompt");
  await pane.getByLabel("department").fill("Eng");
  await pane.locator("datalist option", { hasText: "Engineering" }).waitFor({ state: "attached" });
  await pane.getByLabel("name").fill("Zed");
  await press(pane, "Get");
  assert.match(await output(pane), /Zed.*Eng/);

  pane = await choose(page, "Resources", "Dynamic Text Resource");
  await pane.getByLabel("resourceId").fill("7");
  await press(pane, "Read");
  assert.match(await output(pane), /^Resource 7/);
  await pane.getByLabel("Read again on each change").check();
  await see(await log(page), /Subscribe/);
  await output(await call(page, "toggle-subscriber-updates"));
  await page.getByRole("tab", { name: "Resources" }).click();
  await pane.locator(".run").nth(1).waitFor();
});

test("an old server's forms, URLs, sampling and roots are answered by hand", async (t) => {
  const page = await inspect(t, EVERYTHING);
  await question(page).getByLabel("Roots").fill("/srv/my project\nfile:///other");
  await press(question(page), "Reply");
  await question(page).waitFor({ state: "hidden" });
  assert.match(
    await output(await call(page, "get-roots-list")),
    /file:\/\/\/srv\/my%20project[^]*file:\/\/\/other/,
  );

  let run = await call(page, "trigger-elicitation-request");
  const field = (name) => question(page).getByLabel(name, { exact: true });
  await field("String").fill("Zed");
  await field("Boolean").selectOption("No");
  await field("String with email format").fill("zed@example.com");
  await field("String with uri format").fill("https://example.com/");
  await field("String with date format").fill("2000-02-29");
  await field("Titled Single Select Enum").selectOption("Wonder Woman");
  await field("Legacy Titled Single Select Enum").selectOption("Dogs");
  await field("Trout").check();
  for (const name of ["Piano", "Violin", "Drums"]) await field(name).check();
  await press(question(page), "Accept");
  await see(question(page).getByRole("alert"), "untitledMultipleSelectEnum");
  await field("Drums").uncheck();
  await press(question(page), "Accept");
  const raw = await run.locator("pre", { hasText: "Raw result" }).textContent();
  assert.deepEqual(JSON.parse(raw.slice(raw.indexOf("{"))).content, {
    name: "Zed",
    check: false,
    firstLine: "It was a dark and stormy night.",
    email: "zed@example.com",
    homepage: "https://example.com/",
    birthdate: "2000-02-29",
    integer: 42,
    number: 3.14,
    untitledSingleSelectEnum: "Monica",
    untitledMultipleSelectEnum: ["Guitar", "Piano", "Violin"],
    titledSingleSelectEnum: "hero-3",
    titledMultipleSelectEnum: ["fish-1", "fish-3"],
    legacyTitledEnum: "pet-2",
  });

  run = await call(page, "trigger-sampling-request", { prompt: "Say hello" });
  await see(question(page), "Say hello");
  await field("The model's reply").fill("Typed by hand");
  await press(question(page), "Reply");
  assert.match(await output(run), /Typed by hand/);

  const url = new URL("/icon.svg?consent", page.url()).href;
  const fetched = [];
  page.context().on("request", (request) => request.url() === url && fetched.push(url));
  run = await call(page, "trigger-url-elicitation", { url });
  await see(question(page), url);
  assert.deepEqual(fetched, []);
  const [opened] = await Promise.all([
    page.context().waitForEvent("page"),
    question(page).getByRole("link").click(),
  ]);
  await opened.waitForURL(url);
  await see(run, '"action": "accept"');

  run = await call(page, "trigger-url-elicitation", { url, errorPath: true });
  await run.getByRole("link", { name: "Open" }).waitFor();

  await call(page, "trigger-url-elicitation", { url: "javascript:alert(1)" });
  await see(question(page), "Only http and https");
  assert.equal(await question(page).getByRole("link").count(), 0);
});

test("markup from a server stays text", async (t) => {
  const page = await inspect(t, FIXTURE);
  assert.equal(await page.locator("h1").textContent(), `fixture ${MARKUP}`);
  const run = await call(page, MARKUP, { [MARKUP]: MARKUP });
  assert.equal(await output(run), MARKUP);
  await page.locator(".group", { hasText: "tools/call" }).click();
  await see(page.locator(".detail"), "onerror");
  await call(page, "ask", { [MARKUP]: "missing" });
  assert.equal(await question(page).locator(".description").textContent(), MARKUP);
  await see(await log(page), `started ${MARKUP}`);
  await page.getByRole("tab", { name: "Server" }).click();
  await see(page.getByRole("tabpanel", { name: "Server" }).locator("pre"), MARKUP);
  assert.equal(
    await page.locator('b, img[src="x"], [href^="javascript"], [href^="data:text"]').count(),
    0,
  );
  assert.equal(await page.evaluate(() => window.injected), undefined);
});

test("the page follows changes, keeps numbers exact, and says what went wrong", async (t) => {
  const page = await inspect(t, FIXTURE);
  await output(await call(page, "grow"));
  assert.equal(await output(await call(page, "grown")), "grown");
  assert.equal(
    await output(await call(page, "echo", '{"id": 9007199254740993}')),
    '{"id":9007199254740993}',
  );
  await (await call(page, "media")).locator("audio").waitFor();
  await see(await call(page, "misshapen"), "does not fit its schema");

  await output(await call(page, "flood", { count: 3000 }));
  assert.ok((await page.getByRole("option").count()) < 200);
  await page.getByLabel("Filter the timeline").fill("step 2999");
  await see(page.locator(".message"), "progress step 2999");

  await see(await call(page, "crash"), "Failed");
  await see(page.locator(".trouble"), /3[^]*last words/);
  await press(page, "Reconnect");
  await page.locator("h1").waitFor();
  await reconnecting(page, () => press(page, "Reconnect"));
  assert.equal(await output(await call(page, "echo")), "{}");
});

test("a form has a control for each argument, and never hides what it sends", async (t) => {
  const page = await inspect(t, FIXTURE);
  const pane = await choose(page, "Tools", "echo");
  await pane.getByLabel("street").fill("Main");
  await pane.getByLabel("id", { exact: true }).fill("9007199254740993");
  await pane.getByLabel("tags").fill("[1,");
  await press(pane, "Call");
  await see(pane, "tags is not JSON");
  await pane.getByLabel("tags").fill("[1]");
  await press(pane, "Call");
  assert.equal(await output(pane), '{"id":9007199254740993,"tags":[1],"place":{"street":"Main"}}');

  await output(await call(page, "echo", { id: 2, place: { street: "High", renamed: true } }));
  await press(pane, "Edit as form");
  await see(pane, "The form cannot show place");
  await page.reload();
  await press(await choose(page, "Tools", "echo"), "Call");
  assert.equal(await output(pane), '{"id":2,"place":{"street":"High"}}');
});

test("only the launch's own page can use the backend, and it cannot name a command", async (t) => {
  const url = new URL(await listen(t, FIXTURE));
  const own = { origin: url.origin, authorization: `Bearer ${url.hash.slice(1)}` };
  async function status(headers, body = { capabilities: {} }, path = "/sessions") {
    const sent = request(`http://127.0.0.1:${url.port}${path}`, {
      method: "POST",
      headers: { host: url.host, ...headers },
    });
    const [response] = await once(sent.end(JSON.stringify(body)), "response");
    response.destroy();
    return response.statusCode;
  }
  assert.equal(await status(own), 200);
  assert.equal(await status({ origin: own.origin }), 401);
  assert.equal(await status({ ...own, authorization: `Bearer ${"0".repeat(32)}` }), 401);
  assert.equal(await status({ authorization: own.authorization }), 403);
  for (const origin of ["null", "http://other.example", `http://view.${url.host}`]) {
    assert.equal(await status({ ...own, origin }), 403);
  }
  const rebound = `other.example:${url.port}`;
  assert.equal(await status({ ...own, host: rebound, origin: `http://${rebound}` }), 403);
  const sandbox = `view.${url.host}`;
  assert.equal(await status({ ...own, host: sandbox, origin: `http://${sandbox}` }), 404);
  assert.equal(await status(own, { capabilities: {}, command: "true" }), 400);
  assert.equal(await status(own, { close: {} }, "/sessions/unknown"), 410);

  const page = await newPage(t);
  await page.goto(url.origin);
  await see(page, "lacks the launch's token");
  await page.goto(url.href);
  await page.locator("h1").waitFor();
  assert.equal(page.url(), `${url.origin}/`);
});

test("the URL that a browser is started with works once", async (t) => {
  const folder = mkdtempSync(`${tmpdir()}/rondo-`);
  t.after(() => rmSync(folder, { recursive: true }));
  const env = { BROWSER: `${folder}/browser` };
  writeFileSync(
    env.BROWSER,
    `#!/bin/sh\necho "$1" >${folder}/new && mv ${folder}/new ${folder}/url\n`,
    { mode: 0o700 },
  );
  const token = await serve(
    t,
    process.env.RONDO,
    ["inspect", ...FIXTURE],
    /Listening on \S+#(\S+)/,
    env,
  );
  while (!existsSync(`${folder}/url`)) await setTimeout(20, null, { signal: t.signal });
  const url = readFileSync(`${folder}/url`, "utf8").trim();
  assert.ok(!url.includes(token));

  const [first, second] = [await newPage(t), await newPage(t)];
  await first.goto(url);
  await first.locator("h1").waitFor();
  await second.goto(url);
  await see(second, "lacks the launch's token");
});

test("templates are filled in as RFC 6570 says", () => {
  const values = {
    var: "value",
    hello: "Hello World!",
    path: "/foo/bar",
    x: "1024",
    list: "a b/c",
  };
  for (const [template, uri] of Object.entries({
    "{hello}": "Hello%20World%21",
    "{+path}/here{#hello}": "/foo/bar/here#Hello%20World!",
    "X{.var:3}{/x,path}": "X.val/1024/%2Ffoo%2Fbar",
    "{?absent,x,var}{&absent}{;x}": "?x=1024&var=value;x=1024",
    "{/list*}": "/a%20b/c",
  })) {
    assert.equal(expand(template, values), uri);
  }
});
