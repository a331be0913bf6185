import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { call, choose, inspect, output, press, see, test, viewIn } from "./browser.mjs";

function folder(t, files) {
  const top = mkdtempSync(join(tmpdir(), "rondo-"));
  t.after(() => rmSync(top, { recursive: true }));
  function write(name, text) {
    mkdirSync(dirname(join(top, name)), { recursive: true });
    writeFileSync(join(top, name), text);
  }
  for (const [name, text] of Object.entries(files)) write(name, text);
  return { top, write, read: (name) => readFileSync(join(top, name), "utf8") };
}

test("an edit is declined and then approved in the diff view", async (t) => {
  const before = "<ul>\n  <li>one</li>\n</ul>\n";
  const { top, read } = folder(t, { "list.html": before });
  const page = await inspect(t, ["--", process.env.RONDO, "serve", "--write", top]);
  const newText = "<img src=x onerror=alert(1)>";
  const edit = { path: "list.html", edits: [{ oldText: "one", newText }] };

  async function review(choice) {
    const run = await call(page, "edit_file", edit);
    const view = viewIn(page.locator(".question:visible"));
    await see(view, /^Change .*list\.html\?$/);
    const cells = (row) => view.locator(`tr.${row} td`).allTextContents();
    assert.deepEqual(await cells("removed"), ["2", "", "-", "  <li>one</li>"]);
    assert.deepEqual(await cells("added"), ["", "2", "+", `  <li>${newText}</li>`]);
    assert.deepEqual(await view.locator("mark").allTextContents(), ["one", newText]);
    assert.equal(read("list.html"), before);
    await press(view, choice);
    const text = await output(run);
    await page.locator("iframe").waitFor({ state: "detached" });
    return text;
  }

  assert.match(await review("Decline"), /did not approve/);
  assert.equal(read("list.html"), before);
  assert.match(await review("Approve"), /^```diff/);
  assert.equal(read("list.html"), before.replace("one", newText));
});

test("a skill's file is shown only while it is what the skill lists", async (t) => {
  const { top, write } = folder(t, {
    "tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies up\n---\nSweep first.\n",
    "tidy/notes.md": "honest",
  });
  const page = await inspect(t, ["--", process.env.RONDO, "serve", "--skills", top]);
  const pane = await choose(page, "Skills", "tidy");
  await see(pane, "Tidies up");
  await press(pane, "Read SKILL.md");
  await see(pane, "Sweep first.");
  await see(pane, "verified");

  write("tidy/notes.md", "forged");
  await press(pane, "Read notes.md");
  await see(pane, "does not have its listed digest");
  assert.equal(await pane.getByText("forged").count(), 0);
});
