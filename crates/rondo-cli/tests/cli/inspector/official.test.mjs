// The official Inspector's web client implements SEP-3118 apart from us.

import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { newPage, npmBin, press, see, serve, test, viewIn } from "./browser.mjs";

/** It cannot be given port 0. */
async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

for (const era of ["modern", "legacy"]) {
  test(`deploy's view answers its question on a ${era} connection`, async (t) => {
    const home = mkdtempSync(join(tmpdir(), "rondo-"));
    const args = [npmBin("mcp-inspector"), "--web", "--protocol-era", era, process.env.DEPLOY];
    const starting = serve(t, process.execPath, args, /(http:\/\/\S+TOKEN=\S+)/, {
      HOME: home,
      HOST: "127.0.0.1",
      CLIENT_PORT: await freePort(),
      MCP_SANDBOX_PORT: 0,
      MCP_APP_ORIGIN_PORT: 0,
      MCP_AUTO_OPEN_ENABLED: false,
      MCP_INSPECTOR_SECRET_STORE: "memory",
    });
    t.after(() => rmSync(home, { recursive: true }));
    const [url, page] = await Promise.all([starting, newPage(t)]);
    await page.route(
      ({ hostname }) => !["127.0.0.1", "localhost"].includes(hostname),
      (route) => route.abort(),
    );
    await page.goto(url);
    await page.getByRole("switch").first().click({ force: true });
    await page.getByText("Tools", { exact: true }).first().click();
    await page.getByTestId("tools-screen").getByText("deploy", { exact: true }).first().click();
    await page.getByRole("textbox", { name: "service" }).fill("api");
    await page.getByRole("button", { name: "Execute Tool" }).click();

    const view = viewIn(page.getByTestId("app-elicitation"));
    await see(view, "Deploy api?");
    await view.getByText("All at once").click();
    await press(view, "Deploy");
    await see(page, "api is live for 100% of traffic");
  });
}
