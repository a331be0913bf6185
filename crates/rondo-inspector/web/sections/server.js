// What the server said about itself, and a place to send it any request.

import { on } from "../backend.js";
import { disclosure, fill, h } from "../dom.js";
import { schemaForm } from "../form/form.js";
import { jsonBlock, text, textBlock } from "../json.js";
import { runs } from "../runs.js";
import { capabilities } from "../switches.js";

const REQUEST = {
  properties: { method: { type: "string" }, params: { type: "object" } },
  required: ["method"],
};

const KEYS = {
  "1 to 9": "Go to a section",
  "/": "Search it. ↑ ↓ choose, and Enter goes to the form",
  "Ctrl+Enter": "Send the form",
  q: "Go to the open question. ↓ goes on to its form",
  t: "Filter the timeline or the log",
  "Shift+R": "Reconnect, which restarts a command",
};

/** A table of the entries that have a value. */
export const facts = (/** @type {Record<string, unknown>} */ all) =>
  h(
    "dl",
    "",
    ...Object.entries(all).flatMap(([name, value]) =>
      value ? [h("dt", "", name), h("dd", "", text(value))] : [],
    ),
  );

export function serverSection() {
  const about = h("div", "stack");
  on("connected", (server) => {
    const { name, version, description, websiteUrl } = server.identity ?? {};
    fill(
      about,
      h("h2", "", server.name),
      facts({
        Name: name,
        Version: version,
        Description: description,
        Website: websiteUrl,
        "Revision in use": server.revision,
        "Revisions named": server.revisions.join(", "),
      }),
      server.instructions && h("h3", "", "Instructions"),
      server.instructions && textBlock(server.instructions),
      h("h3", "", "Capabilities"),
      jsonBlock(server.capabilities),
      disclosure("What this client declared", () => jsonBlock(capabilities())),
    );
  });

  const sent = runs();
  const sender = schemaForm({
    schema: REQUEST,
    action: "Send",
    memory: "request",
    onSubmit: ({ method, params = {} }) => sent.add({ request: { method, params } }),
  });
  const parts = [
    h("h3", "", "Any request"),
    sender,
    sent.element,
    h("h3", "", "Keys"),
    facts(KEYS),
  ];
  return { title: "Server", element: h("div", "panes", h("article", "pane", about, ...parts)) };
}
