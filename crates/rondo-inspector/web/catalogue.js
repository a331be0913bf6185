// A section with a searchable list on one side, and the chosen entry on the other.

import { connection, on, start } from "./backend.js";
import { disclosure, explain, fill, h, matcher, searchBox } from "./dom.js";
import { isObject, jsonBlock, text } from "./json.js";
import { rows } from "./rows.js";

/**
 * @typedef {import("./json.js").Json} Json
 * @typedef {import("./dom.js").Child} Child
 * @typedef {object} Kind
 * @property {string} title
 * @property {(item: Json) => string} key Tells entries apart, and is shown under the name.
 * @property {(item: Json) => Child[]} [tags] Marks in the list.
 * @property {(item: Json) => Pane} open
 *
 * @typedef {object} Pane It lasts while its entry does, so calls and views go on out of sight.
 * @property {HTMLElement} element
 * @property {(item: Json) => void} [update] Takes a changed definition.
 * @property {() => void} [close]
 *
 * @typedef {{item: Json, key: string, words: string, pane?: Pane}} Entry
 */

export function catalogue(/** @type {Kind} */ { title, key, tags, open }) {
  /** @type {Map<string, Entry>} */
  let entries = new Map();
  /** @type {Entry | undefined} */
  let chosen;
  let status = "";
  const noun = title.toLowerCase();
  const search = searchBox(`Search ${noun}`);
  const count = h("span", "count");
  const panes = h("div", "panes");

  const list = rows({
    label: title,
    items() {
      const matches = matcher(search.value);
      return [...entries.values()].filter(({ words }) => matches(words));
    },
    render: ({ item, key }) =>
      h("div", { title: key }, h("span", "name", text(item.name) || key), ...(tags?.(item) ?? [])),
    select(/** @type {Entry} */ entry) {
      if (chosen?.pane) chosen.pane.element.hidden = true;
      chosen = entry;
      if (!entry.pane) panes.append((entry.pane = open(entry.item)).element);
      entry.pane.element.hidden = false;
    },
    activate: ({ pane }) => focusFirst(pane?.element),
    empty: () => (entries.size ? "Nothing matches." : status),
  });
  search.oninput = list.update;
  search.onkeydown = list.onKey;

  /**
   * @param {Json[]} items
   * @param {string} [ifEmpty]
   */
  function show(items, ifEmpty = `The server has no ${noun}.`) {
    const before = entries;
    entries = new Map();
    for (const item of items.filter(isObject)) {
      const entry = before.get(key(item)) ?? { item, key: key(item), words: "" };
      before.delete(entry.key);
      if (entry.pane && text(entry.item) !== text(item)) entry.pane.update?.(item);
      const words = [entry.key, item.name, item.title, item.description].map(text).join(" ");
      entries.set(entry.key, Object.assign(entry, { item, words: words.toLowerCase() }));
    }
    for (const { pane } of before.values()) {
      pane?.close?.();
      pane?.element.remove();
    }
    status = ifEmpty;
    fill(count, entries.size > 0 && `${entries.size}`);
    list.update();
    const [first] = entries.values();
    if (first && entries.get(chosen?.key ?? "") !== (chosen ?? null)) list.pick(first);
  }

  const sidebar = h("div", "sidebar", search, list.element);
  return { title, count, sidebar, show, element: h("div", "catalogue", sidebar, panes) };
}

/**
 * A catalogue that follows lists of the server.
 * @param {Kind & {capability: string, lists: {method: string, key: string}[]}} kind
 */
export function serverCatalogue({ capability, lists, ...kind }) {
  const section = catalogue(kind);
  let loading = false;
  let outdated = false;

  async function load() {
    outdated = true;
    if (loading) return;
    loading = true;
    while (outdated && connection.server) {
      outdated = false;
      const asked = connection.server.capabilities[capability] ? lists : [];
      const outcomes = await Promise.allSettled(asked.map((list) => start({ list }).done));
      if (!connection.server) break;
      const failure = outcomes.find((outcome) => outcome.status === "rejected");
      const items = outcomes.flatMap((outcome) => ("value" in outcome ? outcome.value : []));
      section.show(items, failure && explain(failure.reason));
    }
    loading = false;
  }

  on("connected", ({ capabilities }) => {
    load();
    if (!capabilities[capability]?.listChanged) return;
    const watch = { [`${capability}ListChanged`]: true };
    start({ watch }, ({ type }) => type === "change" && load()).done.catch(() => {});
  });
  return section;
}

/**
 * A pane whose top is drawn again when the definition changes, while the runs below it stay.
 * @param {Json} item
 * @param {{element: HTMLElement, close: () => void}} runs
 * @param {(item: Json) => {tags?: Child[], body: Child[]}} describe
 * @returns {Pane}
 */
export function pane(item, runs, describe) {
  const top = h("div", "stack");
  function update(/** @type {Json} */ item) {
    const { tags = [], body } = describe(item);
    const address = item.uri ?? item.uriTemplate ?? (item.title && item.name);
    fill(
      top,
      h("div", "bar", h("h2", "", text(item.title ?? item.name)), ...tags),
      address && h("code", "hint", text(address)),
      item.description && h("p", "description", text(item.description)),
      disclosure("Definition", () => jsonBlock(item)),
      ...body,
    );
  }
  update(item);
  return { element: h("article", "pane", top, runs.element), update, close: runs.close };
}

export function focusFirst(/** @type {Element | undefined} */ within) {
  const controls = within?.querySelectorAll("form :is(input, textarea, select, .primary)") ?? [];
  const first = [...controls].find((control) => control.checkVisibility());
  if (first instanceof HTMLElement) first.focus();
}
