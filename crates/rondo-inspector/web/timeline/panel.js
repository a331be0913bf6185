// Shows the timeline, and the chosen message in full.

import { on } from "../backend.js";
import { button, clock, copyButton, duration, fill, h, searchBox } from "../dom.js";
import { jsonBlock, textBlock, tryParse } from "../json.js";
import { rows } from "../rows.js";
import { forget, timeline } from "./model.js";

/**
 * @typedef {import("./model.js").Group} Group
 * @typedef {import("./model.js").Message} Message
 */

const timing = (/** @type {number | undefined} */ took) =>
  took === undefined ? "" : duration(took);

function groupRow(/** @type {Group} */ { title, state, isOpen, isTask, rounds, took, messages }) {
  const about = [rounds > 1 && `${rounds} rounds`, isTask && "task", timing(took)]
    .filter(Boolean)
    .join(" · ");
  const hasParts = messages.length > 1;
  return h(
    "div",
    `mono group ${state}`,
    h("span", { className: "twist", ariaHidden: "true" }, hasParts && (isOpen ? "▾" : "▸")),
    h("span", "dot"),
    h("span", "name", title),
    h("span", "hint", about),
  );
}

const messageRow = (/** @type {Message} */ { sent, label, took, isBad }) =>
  h(
    "div",
    `mono message ${isBad ? "bad" : ""}`,
    h(
      "span",
      { className: sent ? "out" : "in", ariaLabel: sent ? "sent" : "received" },
      sent ? "→" : "←",
    ),
    h("span", "name", label),
    h("span", "hint", timing(took)),
  );

export function timelinePanel() {
  const search = searchBox("Filter the timeline");
  const count = h("span", "count");
  const detail = h("div", "detail");
  /** Whether each message has the text that is searched for. @type {WeakMap<Message, boolean>} */
  let found = new WeakMap();
  let pattern = /^/;

  function matches(/** @type {Message} */ message) {
    if (!found.has(message)) found.set(message, pattern.test(message.text));
    return found.get(message);
  }

  function items() {
    /** @type {(Group | Message)[]} */
    const all = [];
    for (const group of timeline.groups) {
      const messages = search.value ? group.messages.filter(matches) : group.messages;
      if (messages.length) all.push(group);
      if (group.messages.length < 2 || !(group.isOpen || search.value)) continue;
      for (const message of messages) all.push(message);
    }
    fill(count, timeline.messages > 0 && `${timeline.messages}`);
    return all;
  }

  function toggle(/** @type {Group | Message} */ item) {
    if ("messages" in item) item.isOpen = !item.isOpen;
    list.update();
  }

  function select(/** @type {Group | Message} */ item) {
    const message = "messages" in item ? item.messages[0] : item;
    if (!message) return;
    const { at, text, group } = message;
    const json = tryParse(text);
    const bar = h(
      "div",
      "bar",
      h("span", "hint grow", `${clock(at)} · ${new Blob([text]).size.toLocaleString()} bytes`),
      group.command && copyButton("Copy as rondo call", group.command),
      copyButton("Copy", () => text),
      button("Close", () => fill(detail), "quiet"),
    );
    fill(detail, bar, json === undefined ? textBlock(text) : jsonBlock(json));
  }

  const list = rows({
    label: "Timeline",
    follows: true,
    items,
    render(/** @type {Group | Message} */ item) {
      if (!("messages" in item)) return messageRow(item);
      const row = groupRow(item);
      row.addEventListener(
        "pointerdown",
        () => (!item.isOpen || row.ariaSelected === "true") && toggle(item),
      );
      return row;
    },
    select,
    activate: toggle,
    empty: () => (timeline.messages ? "Nothing matches." : "Messages show here."),
  });
  on("timeline", list.update);

  search.onkeydown = list.onKey;
  search.oninput = () => {
    pattern = new RegExp(search.value.replace(/[^\w\s]/g, "\\$&"), "i");
    found = new WeakMap();
    list.update();
  };
  function clear() {
    forget(0);
    fill(detail);
    list.update();
  }
  const bar = h("div", "bar", search, button("Clear", clear, "quiet"));
  return { title: "Timeline", count, element: h("div", "panel", bar, list.element, detail) };
}
