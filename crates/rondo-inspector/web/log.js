// The server's standard error and its log messages, in one list.

import { on } from "./backend.js";
import { button, clock, fill, h, matcher, searchBox } from "./dom.js";
import { text, textBlock } from "./json.js";
import { rows } from "./rows.js";

const MOST_LINES = 20_000;
const LONGEST_LINE = 10_000;
// eslint-disable-next-line no-control-regex -- Servers colour their logs for a terminal.
const COLOURS = /\x1b\[[\d;]*m/g;

/** @typedef {{at: number, source: string, line: string}} Line */

export function logPanel() {
  /** @type {Line[]} */
  let lines = [];
  const search = searchBox("Filter the log");
  const count = h("span", "count");
  const detail = h("div", "detail");

  const list = rows({
    label: "Log",
    follows: true,
    items() {
      const matches = matcher(search.value);
      fill(count, lines.length > 0 && `${lines.length}`);
      if (!search.value) return lines;
      return lines.filter(({ source, line }) => matches(`${source} ${line}`.toLowerCase()));
    },
    render: ({ at, source, line }) =>
      h(
        "div",
        /error|critical|alert|emergency/.test(source) ? "mono bad" : "mono",
        h("span", "hint", `${clock(at)} ${source}`),
        h("span", "name", line.slice(0, 300)),
      ),
    select: (/** @type {Line} */ { line }) => fill(detail, textBlock(line)),
    empty: () => (lines.length ? "Nothing matches." : "Standard error and log messages show here."),
  });

  /** @type {(at: number, source: string, line: string) => void} */
  function add(at, source, line) {
    lines.push({ at, source, line: line.slice(0, LONGEST_LINE).replace(COLOURS, "") });
    if (lines.length > MOST_LINES) lines = lines.slice(MOST_LINES / 10);
    count.textContent = `${lines.length}`;
    list.update();
  }
  on("stderr", ({ at, line }) => add(at, "stderr", line));
  on("log", ({ at, level, logger, data }) =>
    add(at, text(level).slice(0, 9), [logger, data].map(text).filter(Boolean).join(": ")),
  );

  function clear() {
    lines = [];
    fill(detail);
    list.update();
  }
  search.oninput = list.update;
  search.onkeydown = list.onKey;
  const bar = h("div", "bar", search, button("Clear", clear, "quiet"));
  return { title: "Log", count, element: h("div", "panel", bar, list.element, detail) };
}
