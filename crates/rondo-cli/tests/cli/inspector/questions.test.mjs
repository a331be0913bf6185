import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname } from "node:path";
import {
  FIXTURE,
  ask,
  call,
  inView,
  inspect,
  output,
  press,
  reconnecting,
  see,
  serve,
  started,
  switchOff,
  test,
  viewIn,
} from "./browser.mjs";

const DEPLOY = ["--", process.env.DEPLOY];
const questions = (page) => page.locator(".question:visible");
const accepted = (word) => ({ action: "accept", content: { word } });
const answers = async (run) => JSON.parse(await output(run));

async function typeAnswer(card, word) {
  await card.getByLabel("word").fill(word);
  await press(card, "Accept");
}

async function deployAllAtOnce(page, service) {
  const run = await call(page, "deploy", { service });
  const view = viewIn(questions(page));
  await see(view, `Deploy ${service}?`);
  await view.getByText("All at once").click();
  await press(view, "Deploy");
  assert.equal(await output(run), `${service} is live for 100% of traffic`);
  await page.locator("iframe").waitFor({ state: "detached" });
  return run;
}

test("deploy is confirmed in its view, and the copied command does the same", async (t) => {
  const page = await inspect(t, DEPLOY);
  const service = "it's $(a) `b`";
  const run = await deployAllAtOnce(page, service);
  await see(page.locator(".group", { hasText: "tools/call deploy" }), /2 rounds · task · [\d.]+ s/);

  await press(run, "Copy as rondo call");
  await see(run, "Copied");
  const command = await page.evaluate(() => navigator.clipboard.readText());
  const env = { PATH: `${dirname(process.env.RONDO)}:${process.env.PATH}` };
  const printed = execFileSync("sh", ["-c", command], { env, stdio: "pipe" });
  assert.equal(printed.toString(), `${service} is live for 100% of traffic\n`);
});

test("an old server's direct request is answered in the view, over HTTP", async (t) => {
  const url = await serve(t, process.env.DEPLOY, ["--http", "0"], /Listening on (\S+)/);
  const page = await inspect(t, ["--url", url]);
  await reconnecting(page, () => page.getByLabel("Revision").selectOption("2025-11-25"));
  await see(page.locator(".identity"), "2025-11-25");
  await deployAllAtOnce(page, "api");
  await see(page.locator(".message"), "elicitation/create");
});

test("with views for questions off, the same question is a form", async (t) => {
  const page = await inspect(t, DEPLOY);
  await switchOff(page, "Views for questions");
  const run = await call(page, "deploy", { service: "api" });
  await questions(page).getByLabel("ok", { exact: true }).check();
  assert.equal(await page.locator(".view").count(), 0);
  await questions(page).getByLabel("strategy").selectOption("canary");
  await press(questions(page), "Accept");
  await questions(page).getByLabel("percent").fill("15");
  await page.keyboard.press("Enter");
  assert.equal(await output(run), "api is live for 15% of traffic");
});

test("a view that fails gives way to the form, and never declines", async (t) => {
  const page = await inspect(t, FIXTURE);
  await page.clock.install();
  const click = (card) => see(viewIn(card), "q").then(() => press(viewIn(card), "Answer"));
  const wait = (card) =>
    card
      .locator("iframe")
      .waitFor()
      .then(() => page.clock.fastForward(21_000));
  for (const [view, cause, provoke] of [
    ["missing", "No such thing"],
    ["plain", "its type is not text/html;profile=mcp-app"],
    ["undeclared", "did not declare `elicitation`"],
    ["misfit", "does not fit the form", click],
    ["malformed", "malformed", click],
    ["throwing", "broken", click],
    ["manual", "did not start", wait],
  ]) {
    const run = await call(page, "ask", { q: view });
    await provoke?.(questions(page));
    await see(questions(page).locator(".notice"), cause);
    await typeAnswer(questions(page), view);
    assert.deepEqual(await answers(run), { requestState: "kept", q: accepted(view) });
  }
});

test("questions that are open at once each get their own instance and answer", async (t) => {
  const page = await inspect(t, FIXTURE);
  const run = await call(page, "ask", { first: "good", second: "good" });
  const [first, second] = ["first", "second"].map((key) =>
    questions(page).filter({ hasText: key }),
  );
  await see(viewIn(first), /^first$/);
  await see(viewIn(second), /^second$/);

  const reach = () => {
    const names = [0, 1].map((at) => {
      try {
        return top.frames[at].frames[0].document.querySelector("p").textContent;
      } catch (error) {
        return error.name;
      }
    });
    return names.sort();
  };
  assert.deepEqual(await inView(first, reach), ["SecurityError", "first"]);

  await press(viewIn(second), "Answer");
  await second.waitFor({ state: "hidden" });
  await press(viewIn(first), "Answer");
  const expected = { first: accepted("for first"), second: accepted("for second") };
  assert.deepEqual(await answers(run), { requestState: "kept", ...expected });
});

test("a question is forwarded only once its view is ready, and that view cannot reach the server", async (t) => {
  const page = await inspect(t, FIXTURE);
  const run = await call(page, "ask", { q: "manual" });
  const body = viewIn(questions(page)).locator("body");
  const [hello, refusals, heard] = await body.evaluate(async () => {
    const { request, send, heard } = window;
    const hello = await request("ui/initialize", { appCapabilities: { elicitation: {} } });
    send({ id: 1, result: { action: "accept", content: { word: "unasked" } } });
    const refusals = [
      await request("tools/call", { name: "for-views" }),
      await request("resources/read", { uri: "ui://good" }),
    ];
    return [hello.result, refusals, heard.filter(({ method }) => method)];
  });
  assert.equal(hello.protocolVersion, "2026-01-26");
  assert.deepEqual(hello.hostCapabilities.elicitation, {});
  assert.equal(hello.hostCapabilities.serverTools, undefined);
  assert.deepEqual(
    refusals.map(({ error }) => error.code),
    [-32601, -32601],
  );
  assert.deepEqual(heard, []);

  await body.evaluate(() => window.ready());
  const forwarded = await inView(questions(page), async () => {
    await window.request("ping");
    return window.heard.find(({ method }) => method === "elicitation/create").params;
  });
  assert.deepEqual(forwarded._meta, { ui: { resourceUri: "ui://manual" } });

  await press(questions(page), "Show the form");
  await typeAnswer(questions(page), "beside");
  assert.deepEqual((await answers(run)).q, accepted("beside"));
});

test("the asker's name, decline and cancel are outside the view", async (t) => {
  const page = await inspect(t, FIXTURE);
  for (const action of ["Decline", "Cancel"]) {
    const run = await call(page, "ask", { q: "good" });
    await see(viewIn(questions(page)), "q");
    await see(questions(page).getByRole("heading"), /^fixture/);
    await press(questions(page), action);
    assert.deepEqual((await answers(run)).q, { action: action.toLowerCase() });
  }

  let run = await call(page, "ask", { q: "declining" });
  await see(viewIn(questions(page)), "q");
  await press(viewIn(questions(page)), "Answer");
  assert.deepEqual((await answers(run)).q, { action: "decline" });

  run = await call(page, "ask", { q: "good" });
  await see(viewIn(questions(page)), "q");
  await press(run, "Cancel");
  await see(run, "Cancelled");
  await page.locator(".question").waitFor({ state: "detached" });
});

test("a task's question has its view, and goes when the task is cancelled", async (t) => {
  const page = await inspect(t, FIXTURE);
  const run = await call(page, "detach");
  await see(viewIn(questions(page)), "late");
  await press(viewIn(questions(page)), "Answer");
  assert.deepEqual(await answers(run), { late: accepted("for late") });

  await call(page, "detach");
  await see(viewIn(questions(page)), "late");
  await page.getByRole("tab", { name: "Tasks" }).click();
  await press(page, "Cancel task");
  await see(page.getByRole("listbox", { name: "Tasks" }), "cancelled");
  await page.locator(".question").waitFor({ state: "detached" });
});

test("views for questions are declared only with forms and the type of views", async (t) => {
  const mimeTypes = ["text/html;profile=mcp-app"];
  for (const [off, form, views] of [
    ["Roots", {}, { mimeTypes, elicitation: {} }],
    ["Forms", undefined, { mimeTypes }],
    ["Views", {}, undefined],
  ]) {
    const page = await inspect(t, FIXTURE);
    await switchOff(page, off);
    const { _meta } = await answers(await call(page, "params"));
    const { elicitation, extensions } = _meta["io.modelcontextprotocol/clientCapabilities"];
    assert.deepEqual([elicitation.form, extensions["io.modelcontextprotocol/ui"]], [form, views]);
  }
});

test("a hint that is not agreed on, or not understood, is ignored", async (t) => {
  async function isPlain(page, hint) {
    const run = await call(page, "ask", { q: hint });
    await questions(page).getByLabel("word").waitFor();
    assert.equal(await page.locator(".view, .question .notice").count(), 0);
    await typeAnswer(questions(page), "plain");
    assert.deepEqual((await answers(run)).q, accepted("plain"));
  }
  await isPlain(await inspect(t, [...FIXTURE, "0", "no-hints"]), "good");
  const page = await inspect(t, FIXTURE);
  for (const hint of [{ resourceUri: "web://good" }, { resourceUri: 5 }, { later: true }, 7]) {
    await isPlain(page, hint);
  }
  await switchOff(page, "Views for questions");
  await isPlain(page, "good");
});

test("a question goes to no view that is open already, nor to one that did not declare it", async (t) => {
  const page = await inspect(t, FIXTURE);
  const open = await started(await call(page, "manual"), { elicitation: {} });
  const { result } = await ask(open, "ui/initialize", { appCapabilities: { elicitation: {} } });
  assert.equal(result.hostCapabilities.elicitation, undefined);
  const run = await call(page, "ask", { q: "manual" });
  await started(questions(page));
  await see(questions(page), "did not declare `elicitation`");
  await typeAnswer(questions(page), "form");
  assert.deepEqual((await answers(run)).q, accepted("form"));
  // All that goes to a view is in the timeline. Only the round has this word.
  await page.getByLabel("Filter the timeline").fill("requestedSchema");
  await page.waitForFunction(() => document.querySelectorAll(".message").length === 1);
  await see(page.locator(".group"), "tools/call ask");
});
