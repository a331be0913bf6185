// A list of any length. Only the rows in sight are in the page.

import { h } from "./dom.js";

const ROW_HEIGHT = 28;
const SPARE_ROWS = 8;
let lists = 0;

/**
 * @template Item
 * @param {object} options
 * @param {string} options.label
 * @param {() => Item[]} options.items Called at most once a frame, after `update`.
 * @param {(item: Item) => HTMLElement} options.render
 * @param {(item: Item) => void} options.select
 * @param {(item: Item) => void} [options.activate] On Enter.
 * @param {() => string} options.empty
 * @param {boolean} [options.follows] Stays at the end while it is there.
 */
export function rows({ label, items, render, select, activate, empty, follows }) {
  const id = `list${++lists}`;
  const sheet = h("div", "sheet");
  const element = h(
    "div",
    { className: "rows", role: "listbox", ariaLabel: label, tabIndex: 0 },
    sheet,
  );
  /** @type {Item[]} */
  let shown = [];
  /** @type {Item | undefined} */
  let selected;
  let stale = true;
  let frame = 0;
  let atEnd = true;

  function current() {
    if (stale) shown = items();
    stale = false;
    return shown;
  }

  function draw() {
    frame = 0;
    if (!element.clientHeight) return;
    const { length } = current();
    sheet.style.height = length ? `${length * ROW_HEIGHT}px` : "";
    if (follows && atEnd) element.scrollTop = length * ROW_HEIGHT;
    const first = Math.max(0, Math.floor(element.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const count = Math.ceil(element.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    element.removeAttribute("aria-activedescendant");
    const drawn = shown.slice(first, first + count).map((item, offset) => {
      const [row, index] = [render(item), first + offset];
      Object.assign(row, {
        id: `${id}-${index}`,
        role: "option",
        ariaSelected: `${item === selected}`,
      });
      Object.assign(row, { ariaSetSize: `${length}`, ariaPosInSet: `${index + 1}` });
      row.style.top = `${index * ROW_HEIGHT}px`;
      // A row may be drawn again between press and release, and would then get no click.
      row.onpointerdown = () => pick(item);
      if (item === selected) element.setAttribute("aria-activedescendant", row.id);
      return row;
    });
    sheet.replaceChildren(...(length ? drawn : [h("p", "empty", empty())]));
  }
  const redraw = () => void (frame ||= requestAnimationFrame(draw));

  function pick(/** @type {Item} */ item) {
    select((selected = item));
    redraw();
  }

  /** Moves the selection. A search box can hand its keys on to this. */
  function onKey(/** @type {KeyboardEvent} */ event) {
    const all = current();
    const at = selected === undefined ? -1 : all.indexOf(selected);
    const page = Math.floor(element.clientHeight / ROW_HEIGHT);
    const ends = event.target === element ? { Home: -Infinity, End: Infinity } : {};
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Enter: 0, ...ends };
    const step = steps[event.key];
    if (step === undefined || !all.length) return;
    event.preventDefault();
    const index = Math.min(Math.max(at + step, 0), all.length - 1);
    const top = index * ROW_HEIGHT;
    element.scrollTop = Math.min(
      top,
      Math.max(element.scrollTop, top + ROW_HEIGHT - element.clientHeight),
    );
    atEnd = index === all.length - 1;
    if (index !== at) pick(all[index]);
    if (event.key === "Enter") activate?.(all[index]);
  }

  element.onkeydown = onKey;
  element.onpointerdown = (event) => {
    // Following would move the chosen row away, unless it is the last.
    if (event.target !== element)
      atEnd &&= element.scrollHeight <= element.clientHeight || selected === shown.at(-1);
  };
  element.onscroll = () => {
    atEnd = element.scrollTop + element.clientHeight >= element.scrollHeight - ROW_HEIGHT;
    redraw();
  };
  new ResizeObserver(redraw).observe(element);

  function update() {
    stale = true;
    redraw();
  }
  return { element, update, pick, onKey };
}
