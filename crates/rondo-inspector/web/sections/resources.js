// Resources and templates. One that is watched is read again whenever it changes.

import { connection, start } from "../backend.js";
import { pane, serverCatalogue } from "../catalogue.js";
import { badge, explain, fill, form, h, notice, submit } from "../dom.js";
import { text } from "../json.js";
import { runs } from "../runs.js";
import { stringsForm } from "./prompts.js";
import { expand, variables } from "./template.js";

/** @typedef {import("../json.js").Json} Json */

/** Changes that come faster than this are read once. */
const SETTLING_MS = 200;

const tags = (/** @type {Json} */ { uri, uriTemplate }) => [
  uriTemplate && badge("template"),
  text(uri).startsWith("ui://") && badge("view", "accent"),
];

/** @type {(read: () => void) => {element: HTMLElement, aim: (uri: string) => void, stop: () => void}} */
function watcher(read) {
  const box = h("input", { type: "checkbox" });
  const problem = h("div");
  /** @type {import("../backend.js").Job | undefined} */
  let job;
  let uri = "";
  let timer = 0;
  function changed() {
    timer ||= setTimeout(() => {
      timer = 0;
      read();
    }, SETTLING_MS);
  }
  function restart() {
    job?.cancel();
    fill(problem);
    job =
      box.checked && uri ? start({ watch: { resourceSubscriptions: [uri] } }, changed) : undefined;
    job?.done.catch((error) => {
      if (error.cancelled) return;
      box.checked = false;
      fill(problem, notice(`No longer watched: ${explain(error)}`, "warn"));
    });
  }
  box.onchange = restart;
  return {
    element: h("div", "stack", h("label", "choice", box, "Read again on each change"), problem),
    aim: (next) => void (next !== uri && ((uri = next), restart())),
    stop: () => job?.cancel(),
  };
}

/** @type {(item: Json) => import("../catalogue.js").Pane} */
function open(item) {
  const reads = runs();
  let uri = text(item.uri);
  const watch = watcher(() => read(uri));
  function read(/** @type {string} */ target) {
    watch.aim((uri = target));
    reads.add({ request: { method: "resources/read", params: { uri } } });
  }
  watch.aim(uri);
  function close() {
    watch.stop();
    reads.close();
  }
  return pane(item, { ...reads, close }, (resource) => {
    const template = text(resource.uriTemplate);
    const args = variables(template).map((name) => ({ name }));
    const ref = { type: "ref/resource", uri: template };
    const reader = template
      ? stringsForm(ref, args, "Read", (values) => read(expand(template, values)))
      : form(() => read(uri), h("div", "bar", submit("Read")));
    return {
      tags: [...tags(resource), resource.mimeType && badge(text(resource.mimeType))],
      body: [reader, connection.server?.capabilities.resources?.subscribe && watch.element],
    };
  });
}

export const resourcesSection = () =>
  serverCatalogue({
    title: "Resources",
    capability: "resources",
    lists: [
      { method: "resources/list", key: "resources" },
      { method: "resources/templates/list", key: "resourceTemplates" },
    ],
    key: (resource) => text(resource.uri ?? resource.uriTemplate),
    tags,
    open,
  });
