// Opens `rondo inspect` in Chromium. RONDO is the binary.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after, test as nodeTest } from "node:test";
import { chromium } from "playwright-core";

const PATIENCE = 120_000;

/** The arguments for the server in `fixture.mjs`. */
export const FIXTURE = ["--", process.execPath, `${import.meta.dirname}/fixture.mjs`];

export const npmBin = (name) => `${import.meta.dirname}/../../../../../node_modules/.bin/${name}`;

export const launch = () =>
  chromium.launch({ executablePath: execFileSync("which", ["chromium"]).toString().trim() });

let browser;
after(async () => (await browser)?.close());

export const test = (name, body) => nodeTest(name, { timeout: 3 * PATIENCE }, body);

/** Starts a program that lasts as long as the test, and gives the first match in its output. */
export function serve(t, program, args, pattern, env = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env } });
  const exited = once(child, "exit");
  t.after(() => child.kill() && exited);
  return new Promise((resolve, reject) => {
    let output = "";
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        output += `${line}\n`;
        if (pattern.test(line)) resolve(pattern.exec(line)[1]);
      });
    }
    exited.then(() => reject(new Error(`${program} ended:\n${output}`)), reject);
  });
}

export const listen = (t, server) =>
  serve(t, process.env.RONDO, ["inspect", "--no-open", ...server], /Listening on (\S+)/);

export async function newPage(t) {
  browser ??= launch();
  const context = await (
    await browser
  ).newContext({
    viewport: { width: 1360, height: 860 },
    permissions: ["clipboard-read", "clipboard-write"],
  });
  t.after(() => context.close());
  context.setDefaultTimeout(PATIENCE);
  return context.newPage();
}

/** The page for a server, once it has connected. An error in the page's own code fails the test. */
export async function inspect(t, server) {
  const [url, page] = await Promise.all([listen(t, server), newPage(t)]);
  const errors = [];
  page.on("pageerror", (error) => error.stack?.includes(new URL(url).origin) && errors.push(error));
  t.after(() => assert.deepEqual(errors, []));
  await page.goto(url);
  await page.locator("h1").waitFor();
  return page;
}

/** Opens an entry of a section, and gives its pane. */
export async function choose(page, section, name) {
  await page.getByRole("tab", { name: section }).click();
  const panel = page.getByRole("tabpanel", { name: section });
  await panel.getByRole("searchbox").fill(name);
  await panel.getByRole("listbox").getByText(name, { exact: true }).click();
  return panel.locator(".pane:visible");
}

/** Calls a tool with arguments that are given as JSON, and gives the card of that call. */
export async function call(page, tool, args = {}) {
  const pane = await choose(page, "Tools", tool);
  const asJson = pane.getByRole("button", { name: "Edit as JSON" });
  if (await asJson.count()) await asJson.click();
  await pane.locator(".raw").fill(typeof args === "string" ? args : JSON.stringify(args));
  await press(pane, "Call");
  return pane.locator(".run").first();
}

export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

export const see = (within, text) =>
  within.getByText(text).filter({ visible: true }).first().waitFor();

/** The first text of a call's result, once it has one. */
export const output = (run) => run.locator(".result pre").first().textContent();

/** The view's own document, inside its proxy. */
export const viewIn = (within) => within.frameLocator("iframe").frameLocator("iframe");

/** Runs `script` in a view that has started. */
export async function inView(within, script, argument) {
  await within.locator(".view:not(.loading)").waitFor();
  const body = await viewIn(within).locator("body").elementHandle();
  return (await body.ownerFrame()).evaluate(script, argument);
}

/** Does something that makes the page connect again, and waits until it has. */
export async function reconnecting(page, act) {
  const before = await page.locator("h1").elementHandle();
  await act();
  await before.waitForElementState("hidden");
  await page.locator("h1").waitFor();
}

export async function switchOff(page, capability) {
  await page.getByRole("button", { name: "Capabilities" }).click();
  await reconnecting(page, () => page.getByLabel(capability, { exact: true }).uncheck());
  await page.keyboard.press("Escape");
}

/** Starts the fixture's view that does nothing by itself. */
export async function started(run, appCapabilities = {}) {
  await viewIn(run).locator("script").waitFor({ state: "attached" });
  await viewIn(run)
    .locator("body")
    .evaluate(async (_, appCapabilities) => {
      await window.request("ui/initialize", { appCapabilities });
      window.ready();
    }, appCapabilities);
  return run;
}

/** Sends a request from that view, and gives the response. */
export const ask = (run, method, params) =>
  inView(run, (args) => window.request(...args), [method, params]);
