// Skills. A file is fetched only when it is asked for, and shown only if it is what its skill lists.

import { on, start } from "../backend.js";
import { catalogue, pane } from "../catalogue.js";
import { result } from "../content.js";
import { badge, button, explain, fill, h, notice } from "../dom.js";
import { array, isObject, jsonBlock, text } from "../json.js";

/** @typedef {import("../json.js").Json} Json */

const EXTENSION = "io.modelcontextprotocol/skills";

const tags = (/** @type {Json} */ { entry }) => [
  entry.resources === "dynamic" && badge("dynamic", "warn"),
];

/** @type {(skill: Json, file: Json) => HTMLElement} */
function fileRow(skill, { uri, size, digest }) {
  const shown = h("div", "stack");
  const verdict = digest ? badge("verified", "good") : badge("no digest to verify", "warn");
  const read = () =>
    start({ skillFile: { skill, uri } }).done.then(
      (contents) => fill(shown, h("div", "bar", verdict), result({ contents: [contents] })),
      (error) => fill(shown, notice(explain(error))),
    );
  const name = text(uri).replace(text(skill.uri).replace(/[^/]*$/, ""), "");
  const bar = h(
    "div",
    "bar",
    button(`Read ${name}`, read),
    size !== undefined && h("span", { className: "hint", title: text(digest) }, `${size} bytes`),
  );
  return h("div", "stack", bar, shown);
}

export function skillsSection() {
  const section = catalogue({
    title: "Skills",
    key: (item) => text(item.uri),
    tags,
    open: (item) =>
      pane(item, { element: h("div"), close() {} }, ({ entry }) => {
        const files = entry.resources === "dynamic" ? [{ uri: entry.uri }] : array(entry.resources);
        const body = [
          h("h3", "", "Front matter"),
          jsonBlock(entry.frontmatter),
          h("h3", "", "Files"),
          ...files.filter(isObject).map((file) => fileRow(entry, file)),
        ];
        return { tags: tags({ entry }), body };
      }),
  });

  function load() {
    start({ list: { method: "skills/list", key: "skills" } }).done.then(
      (entries) => section.show(entries.filter(isObject).map(summarize)),
      (error) => section.show([], explain(error)),
    );
  }
  // The extension has no notification of changes.
  const refresh = button("List again", load, "quiet");
  section.sidebar.append(refresh);
  on("connected", ({ capabilities }) => {
    refresh.hidden = !capabilities.extensions?.[EXTENSION];
    if (refresh.hidden) section.show([]);
    else load();
  });
  return section;
}

function summarize(/** @type {Json} */ entry) {
  const { name, description } = entry.frontmatter ?? {};
  return { uri: entry.uri, name, description, entry };
}
