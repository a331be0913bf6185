// The revision and the capabilities that the page declares. A change connects again.

import { connect, on } from "./backend.js";
import { button, fill, h } from "./dom.js";

/** @typedef {import("./json.js").Json} Json */

const APPS = "io.modelcontextprotocol/ui";

/** @type {[label: string, path: string[], value: unknown][]} */
const CAPABILITIES = [
  ["Forms", ["elicitation", "form"], {}],
  ["URL questions", ["elicitation", "url"], {}],
  ["Sampling", ["sampling", "tools"], {}],
  ["Roots", ["roots"], {}],
  ["Tasks", ["extensions", "io.modelcontextprotocol/tasks"], {}],
  ["Views", ["extensions", APPS, "mimeTypes"], ["text/html;profile=mcp-app"]],
  ["Views for questions", ["extensions", APPS, "elicitation"], {}],
];

/** @type {{revision?: string, off: string[]}} */
const chosen = JSON.parse(sessionStorage.switches ?? '{"off":[]}');

/** @type {Record<string, string[]>} */
const NEEDS = { "Views for questions": ["Views", "Forms"] };

/** @type {(label: string) => boolean} */
export const isOn = (label) => !chosen.off.includes(label) && (NEEDS[label] ?? []).every(isOn);

export function capabilities() {
  /** @type {Json} */
  const declared = {};
  for (const [, path, value] of CAPABILITIES.filter(([label]) => isOn(label))) {
    const parent = path.slice(0, -1).reduce((object, key) => (object[key] ??= {}), declared);
    parent[path[path.length - 1]] = value;
  }
  return declared;
}

export function reconnect() {
  sessionStorage.switches = JSON.stringify(chosen);
  connect({ revision: chosen.revision, capabilities: capabilities() });
}

export function switches() {
  const revision = h("select", { ariaLabel: "Revision" }, new Option("Any revision", "auto"));
  revision.onchange = () => {
    chosen.revision = revision.value;
    reconnect();
  };
  on("opened", (launch) => {
    const options = launch.revisions.map((/** @type {string} */ name) => new Option(name));
    fill(revision, revision.options[0], ...options);
    revision.value = chosen.revision ?? launch.revision ?? "auto";
  });

  const boxes = CAPABILITIES.map(([label]) => {
    const box = h("input", { type: "checkbox", checked: !chosen.off.includes(label) });
    box.onchange = () => {
      chosen.off = box.checked ? chosen.off.filter((off) => off !== label) : [...chosen.off, label];
      count();
      reconnect();
    };
    return h("label", "choice", box, label);
  });
  const hint = h("p", "hint", "What this client declares. A change connects again.");
  const menu = h("div", { className: "menu", popover: "auto" }, hint, ...boxes);
  const opener = h("button", { popoverTargetElement: menu });
  const count = () =>
    fill(opener, `Capabilities ${boxes.length - chosen.off.length}/${boxes.length}`);
  count();

  return [revision, opener, menu, button("Reconnect", reconnect)];
}
