// oidc-provider on loopback, and a user who logs in to it with Chromium.
import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { chromium } from "playwright-core";
import { takeOrders } from "./orders.mjs";

// Standard output carries the answers to orders.
console.info = console.error;

const [records, seen] = [new Map(), []];
let [lifetime, handle, browser, context] = [3600];

/** Storage that outlives a provider, since new keys need a new one. */
function adapter(model) {
  const key = (id) => `${model}:${id}`;
  return {
    upsert: async (id, record) => records.set(key(id), record),
    find: async (id) => records.get(key(id)),
    findByUid: async (uid) => [...records.values()].find((it) => it.kind === model && it.uid === uid),
    consume: async (id) => (records.get(key(id)).consumed = Math.floor(Date.now() / 1000)),
    destroy: async (id) => records.delete(key(id)),
    async revokeByGrantId(id) {
      for (const [name, record] of records) if (record.grantId === id) records.delete(name);
    },
  };
}

function rotate() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const provider = new Provider(issuer, {
    adapter,
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    cookies: { keys: ["for the tests"] },
    ttl: { AccessToken: () => lifetime },
    issueRefreshToken: () => true,
    features: {
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: () => ({ scope: "deploy", accessTokenFormat: "jwt" }),
      },
    },
  });
  provider.use(async (request, next) => {
    await next();
    seen.push(request.oidc?.params?.grant_type ?? request.path);
  });
  provider.on("server_error", (_, error) => console.error(error));
  handle = provider.callback();
}

async function visit({ url }) {
  browser ??= await chromium.launch({
    executablePath: execFileSync("which", ["chromium"]).toString().trim(),
    // The provider's pages name a web font.
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
  });
  context ??= await browser.newContext();
  const page = await context.newPage();
  page.setDefaultTimeout(100_000);
  await page.goto(url);
  if (await page.locator("[name=login]").count()) {
    await page.fill("[name=login]", "alice");
    await page.fill("[name=password]", "any");
    await page.getByRole("button", { name: "Sign-in" }).click();
  }
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByText("You can close this window").waitFor();
}

const server = createServer((request, response) => handle(request, response));
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
rotate();

await takeOrders(issuer, {
  rotate,
  visit,
  lifetime: (seconds) => void (lifetime = seconds),
  seen: (kind) => seen.filter((it) => it === kind),
  knows: (token) => records.has(`RefreshToken:${token}`),
});
