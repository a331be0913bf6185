// A server of 2026-07-28 that says whatever a test needs, with no SDK to tidy it up.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const MARKUP = `<img src=x onerror="window.injected=1"><b>bold</b>`;
const VIEW = "text/html;profile=mcp-app";
const own = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const script = `<script>${own("../../../../rondo-server/web/view.js")}</script>`;
const page = (code) => `<!doctype html><body><p></p><button>Answer</button>${script}
  <script type="module">${code}</script>`;

const answering = (answer) =>
  page(`const p = document.querySelector("p");
    window.host = await rondo.connect({ async question({ message }) {
      p.append(message);
      await new Promise((clicked) => (document.querySelector("button").onclick = clicked));
      return ${answer};
    } });`);

/** It starts only when it is told to, keeps all that it hears, and never answers. */
const MANUAL = `<!doctype html><body><script>
  const heard = [];
  addEventListener("message", ({ data }) => heard.push(data));
  const send = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
  const request = (method, params) => new Promise((resolve) => {
    const id = Math.random();
    addEventListener("message", ({ data }) => data.id === id && resolve(data));
    send({ id, method, params });
  });
  const ready = () => send({ method: "ui/notifications/initialized" });
  Object.assign(window, { heard, send, request, ready });
</script>`;

function official() {
  const library = own(import.meta.resolve("@modelcontextprotocol/ext-apps/app-with-deps"));
  const inline = library.replace(/export\s*\{.*?(\w+) as App\b[^}]*\};?\s*$/s, ";window.App=$1;");
  return `<!doctype html><body><pre></pre><button>Refresh</button>
    <script type="module">${inline.replaceAll("</script", "<\\/script")}</script>
    <script type="module">
      const say = (line) => document.querySelector("pre").append(line + "\\n");
      const app = new App({ name: "official", version: "1" });
      app.ontoolinput = (input) => say("input " + input.arguments.city);
      app.ontoolresult = (result) => say("result " + result.content[0].text);
      app.onhostcontextchanged = ({ theme }) => theme && say("theme " + theme);
      app.onteardown = async () => (await app.sendLog({ level: "info", data: "torn down" }), {});
      document.querySelector("button").onclick = async () =>
        say("called " + (await app.callServerTool({ name: "for-views" })).content[0].text);
      await app.connect();
      document.body.style.height = "333px";
      document.body.style.margin = "0";
    </script>`;
}

const VIEWS = {
  good: () => answering(`{ action: "accept", content: { word: "for " + message } }`),
  declining: () => answering(`{ action: "decline", content: { word: "leaked" } }`),
  misfit: () => answering(`{ action: "accept", content: { word: 5 } }`),
  malformed: () => answering(`{ action: "maybe" }`),
  throwing: () => answering(`Promise.reject(new Error("broken"))`),
  undeclared: () => page(`await rondo.connect()`),
  plain: () => "<p>not a view</p>",
  manual: () => MANUAL,
  reaching: () => MANUAL,
  encoded: () => `${MANUAL}<p>größer</p>`,
  official,
};

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const say = (value) => ({
  content: [{ type: "text", text: typeof value === "string" ? value : JSON.stringify(value) }],
});
const question = (message, view) => ({
  method: "elicitation/create",
  params: {
    mode: "form",
    message,
    requestedSchema: {
      type: "object",
      properties: { word: { type: "string" } },
      required: ["word"],
    },
    _meta: { ui: typeof view === "string" ? { resourceUri: `ui://${view}` } : view },
  },
});
const exact = (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value);
const shownBy = (view) => ({ _meta: { ui: { resourceUri: `ui://${view}` } } });

let csp = {};
let task;
let listening;

/** By name: what the tool does, and what its definition has besides. */
const tools = {
  ask: [
    ({ arguments: views, inputResponses, requestState }) =>
      inputResponses
        ? say({ requestState, ...inputResponses })
        : {
            resultType: "input_required",
            requestState: "kept",
            inputRequests: Object.fromEntries(
              Object.entries(views).map(([key, view]) => [key, question(key, view)]),
            ),
          },
  ],
  rounds: [
    ({ arguments: { count }, requestState = "0" }) =>
      Number(requestState) === count
        ? say("done")
        : {
            resultType: "input_required",
            requestState: `${Number(requestState) + 1}`,
            inputRequests: { q: question("q") },
          },
  ],
  params: [(params) => say(params)],
  shout: [
    ({ arguments: { count, size } }) => {
      const params = { data: "x".repeat(size) };
      for (let n = 0; n < count; n++) send({ method: "notifications/odd", params });
      return say("shouted");
    },
  ],
  detach: [() => ({ resultType: "task", ...(task = { taskId: "t1", status: "input_required" }) })],
  echo: [
    (_, line) => say(JSON.parse(line, exact).params.arguments),
    {
      inputSchema: {
        type: "object",
        properties: {
          id: { anyOf: [{ type: "integer" }, { type: "null" }] },
          tags: { type: "array" },
          place: { $ref: "#/$defs/place" },
        },
        required: ["place"],
        $defs: { place: { type: "object", properties: { street: { type: ["string", "null"] } } } },
      },
    },
  ],
  grow: [
    () => {
      tools.grown = [() => say("grown")];
      const _meta = { "io.modelcontextprotocol/subscriptionId": listening };
      send({ method: "notifications/tools/list_changed", params: { _meta } });
      return say("grew");
    },
  ],
  flood: [
    ({ arguments: { count }, _meta: { progressToken } }) => {
      for (let progress = 1; progress <= count; progress++) {
        const params = { progressToken, progress, total: count, message: `step ${progress}` };
        send({ method: "notifications/progress", params });
      }
      return say("flooded");
    },
  ],
  crash: [() => process.stderr.write("last words\n", () => process.exit(3)) && undefined],
  misshapen: [
    () => ({ content: [], structuredContent: { n: "one" } }),
    { outputSchema: { type: "object", properties: { n: { type: "integer" } } } },
  ],
  media: [() => ({ content: [{ type: "audio", mimeType: "audio/wav", data: "UklGRg==" }] })],
  official: [() => say("sunny"), shownBy("official")],
  manual: [() => say("early"), shownBy("manual")],
  failing: [
    () => ({ ...say("no"), isError: true, structuredContent: { n: 1 }, _meta: { k: 2 } }),
    shownBy("manual"),
  ],
  refused: [() => JSON.parse("no JSON"), shownBy("manual")],
  encoded: [() => say("ok"), shownBy("encoded")],
  web: [() => say("ok"), { _meta: { ui: { resourceUri: "web://manual" } } }],
  endless: [() => undefined, shownBy("manual")],
  declare: [({ arguments: given }) => say((csp = given))],
  reaching: [() => say("ok"), shownBy("reaching")],
  "for-views": [() => say("fresh"), { _meta: { ui: { visibility: ["app"] } } }],
  "for-model": [() => say("secret"), { _meta: { ui: { visibility: ["model"] } } }],
  [MARKUP]: [
    () => ({
      content: [
        { type: "text", text: MARKUP },
        { type: "resource_link", name: MARKUP, uri: "javascript:window.injected=1" },
        { type: "image", mimeType: `text/html,${MARKUP}`, data: MARKUP },
      ],
      structuredContent: { [MARKUP]: MARKUP },
    }),
    {
      description: MARKUP,
      inputSchema: {
        type: "object",
        properties: { [MARKUP]: { description: MARKUP, enum: [MARKUP] } },
      },
    },
  ],
};
for (let n = 0; n < Number(process.argv[2] ?? 0); n++) {
  const properties = { query: { type: "string" }, limit: { type: "integer" } };
  const about = { description: `Looks up records of kind ${n}.` };
  tools[`tool_${n}`] = [() => say(n), { ...about, inputSchema: { type: "object", properties } }];
}

const methods = {
  "server/discover": () => ({
    supportedVersions: ["2026-07-28"],
    instructions: MARKUP,
    capabilities: {
      tools: { listChanged: true },
      extensions: {
        "io.modelcontextprotocol/ui": process.argv[3] === "no-hints" ? {} : { elicitation: {} },
        "io.modelcontextprotocol/tasks": {},
      },
    },
    _meta: { "io.modelcontextprotocol/serverInfo": { name: `fixture ${MARKUP}`, version: "1" } },
  }),
  "subscriptions/listen"({ notifications }, line) {
    listening = JSON.parse(line).id;
    const _meta = { "io.modelcontextprotocol/subscriptionId": listening };
    send({ method: "notifications/subscriptions/acknowledged", params: { notifications, _meta } });
  },
  "tools/list": () => ({
    tools: Object.entries(tools).map(([name, [, more]]) => ({
      name,
      inputSchema: { type: "object" },
      ...more,
    })),
  }),
  "tools/call": (params, line) => tools[params.name][0](params, line),
  "resources/read"({ uri }) {
    const name = uri.slice("ui://".length);
    const _meta = { ui: name === "reaching" ? { csp, permissions: { camera: {} } } : {} };
    const mimeType = name === "plain" ? "text/html" : VIEW;
    const text = VIEWS[name]();
    const body = name === "encoded" ? { blob: Buffer.from(text).toString("base64") } : { text };
    return { contents: [{ uri, mimeType, ...body, _meta }] };
  },
  "tasks/get": () => ({
    ...task,
    pollIntervalMs: 100,
    inputRequests:
      task.status === "input_required" ? { late: question("late", "good") } : undefined,
  }),
  "tasks/update": ({ inputResponses }) =>
    Object.assign(task, { status: "completed", result: say(inputResponses) }) && {},
  "tasks/cancel": () => Object.assign(task, { status: "cancelled" }) && {},
};

console.error(`started ${MARKUP}`);
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) {
    console.error(`heard ${method}`);
    continue;
  }
  try {
    const result = methods[method](params, line);
    if (result) send({ id, result: { resultType: "complete", ...result } });
  } catch {
    send({ id, error: { code: -32602, message: "No such thing" } });
  }
}
