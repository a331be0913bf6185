// An authorization server that approves every login at once, and has the quirks that a test sets.
import { constants, createHash, generateKeyPairSync, randomUUID, sign, verify } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { takeOrders } from "./orders.mjs";

const quirks = { metadata: {}, redirect: {}, tokens: {}, lifetime: 3600, delay: 0, rotates: true };
const [seen, codes, refreshTokens, opaque] = [[], new Map(), new Map(), new Map()];
let key, clientKey, release;

function rotate(alg) {
  const [type, options] = {
    RS: ["rsa", { modulusLength: 2048 }],
    PS: ["rsa", { modulusLength: 2048 }],
    ES: ["ec", { namedCurve: `P-${alg.slice(2)}` }],
    Ed: ["ed25519", {}],
  }[alg.slice(0, 2)];
  key = { alg, kid: randomUUID(), ...generateKeyPairSync(type, options) };
}

const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
const complete = (claims) => {
  const all = { iss: issuer, sub: "alice", exp: Date.now() / 1000 + quirks.lifetime, ...claims };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== null));
};

function jwt({ header, claims }) {
  const { alg, kid, privateKey } = key;
  const parts = [{ alg, kid, typ: "at+jwt", ...header }, complete({ jti: randomUUID(), ...claims })];
  const signed = parts.map(encode).join(".");
  const pss = { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: alg.slice(2) / 8 };
  const options = { key: privateKey, dsaEncoding: "ieee-p1363", ...(alg[0] === "P" && pss) };
  const signature = sign(alg === "EdDSA" ? null : `sha${alg.slice(2)}`, Buffer.from(signed), options);
  return `${signed}.${signature.toString("base64url")}`;
}

function issue(grant, withRefresh) {
  const refresh_token = withRefresh ? `refresh-${randomUUID()}` : undefined;
  if (withRefresh) refreshTokens.set(refresh_token, grant);
  const claims = { aud: grant.resource ?? quirks.audience, scope: quirks.scope ?? grant.scope };
  const tokens = { access_token: jwt({ claims }), token_type: "bearer", expires_in: quirks.lifetime };
  return [200, { ...tokens, refresh_token, ...quirks.tokens }];
}

const refused = (what) => [400, { error: "invalid_grant", error_description: `${what} is no good` }];
const answers = {
  metadata: () => [200, {
    issuer,
    ...Object.fromEntries(
      Object.entries({ authorization: "authorize", token: "token", registration: "register", revocation: "revoke", introspection: "introspect" })
        .map(([name, path]) => [`${name}_endpoint`, `${issuer}/${path}`]),
    ),
    jwks_uri: `${issuer}/keys`,
    code_challenge_methods_supported: ["S256"],
    authorization_response_iss_parameter_supported: true,
    ...quirks.metadata,
  }],
  keys: () => [200, { keys: [{ ...key.publicKey.export({ format: "jwk" }), kid: key.kid, use: "sig" }] }],
  register: () => [201, { client_id: randomUUID() }],
  authorize(asked) {
    const code = randomUUID();
    codes.set(code, asked);
    const query = new URLSearchParams({ code, state: asked.state, iss: issuer, ...quirks.redirect });
    return [302, {}, { location: `${asked.redirect_uri}?${query}` }];
  },
  authorization_code({ code, code_verifier }) {
    const grant = codes.get(code);
    const challenge = createHash("sha256").update(code_verifier).digest("base64url");
    return codes.delete(code) && grant.code_challenge === challenge ? issue(grant, true) : refused(code);
  },
  refresh_token({ refresh_token }) {
    const grant = refreshTokens.get(refresh_token);
    if (quirks.rotates) refreshTokens.delete(refresh_token);
    return grant ? issue(grant, quirks.rotates) : refused(refresh_token);
  },
  client_credentials(asked) {
    const [header, claims, signature] = (asked.client_assertion ?? "..").split(".");
    const isSigned = () => verify("sha256", Buffer.from(`${header}.${claims}`), clientKey, Buffer.from(signature, "base64url"));
    return !clientKey || isSigned() ? issue(asked, false) : refused("The assertion");
  },
  revoke: ({ token }) => [200, refreshTokens.delete(token)],
  introspect: ({ token }) => [200, { active: opaque.has(token), ...opaque.get(token) }],
};

const server = createServer(async (request, response) => {
  const url = new URL(request.url, issuer);
  const body = await text(request);
  const asked = body.startsWith("{") ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body || url.search));
  // Of the three places for the metadata of an issuer with a path, this is the last.
  const isMetadata = url.pathname === "/tenant/.well-known/openid-configuration";
  const kind = isMetadata ? "metadata" : (asked.grant_type ?? url.pathname.replace("/tenant/", ""));
  seen.push({ kind, path: url.pathname, authorization: request.headers.authorization, ...asked });
  const [status, answer, headers] = quirks[`${kind}_answer`] ?? answers[kind]?.(asked) ?? [404, {}];
  if (asked.grant_type) await sleep(quirks.delay);
  if (kind === quirks.held) await release.promise;
  response.writeHead(status, headers);
  response.end(asked.grant_type && quirks.form ? String(new URLSearchParams(JSON.parse(JSON.stringify(answer)))) : JSON.stringify(answer));
});
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}/tenant`;
rotate("ES256");

await takeOrders(issuer, {
  rotate,
  sign: jwt,
  set: (changed) => void Object.assign(quirks, changed),
  opaque: ({ token, claims }) => void opaque.set(token, complete(claims)),
  clientKey() {
    const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    clientKey = publicKey;
    return privateKey.export({ format: "pem", type: "pkcs1" });
  },
  keys: () => answers.keys()[1],
  // Holds back the answers of one kind, and lets go of those that were held before.
  hold(kind) {
    release?.resolve();
    [quirks.held, release] = [kind, Promise.withResolvers()];
  },
  forget: () => refreshTokens.clear(),
  seen: (kind) => seen.filter((request) => !kind || request.kind === kind),
  // What a browser would do: follow the redirect, or with `stop` only say where it leads.
  async visit({ url, stop }) {
    const response = await fetch(url, { redirect: stop ? "manual" : "follow" });
    return response.headers.get("location");
  },
});
