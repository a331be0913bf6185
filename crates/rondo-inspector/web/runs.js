// The latest calls of one tool, prompt or resource, each with its progress and its outcome.

import { request, start } from "./backend.js";
import { result } from "./content.js";
import {
  badge,
  button,
  clock,
  copyButton,
  disclosure,
  duration,
  explain,
  fill,
  h,
  notice,
} from "./dom.js";
import { array, isObject, jsonBlock, pretty, text } from "./json.js";
import { urlBody } from "./questions/bodies.js";
import { command } from "./timeline/command.js";

/**
 * @typedef {import("./json.js").Json} Json
 * @typedef {(done: Promise<any>) => {element: HTMLElement, close: () => unknown}} Companion
 */

const KEPT_RUNS = 3;
const MOST_PAGES = 10;

export function runs() {
  const element = h("div", "stack");
  /** @type {ReturnType<typeof run>[]} */
  const all = [];
  return {
    element,
    /** @type {(work: Json, companion?: Companion) => void} */
    add(work, companion) {
      const added = run(work, companion);
      const old = all.filter((one) => one.isOver()).slice(KEPT_RUNS - 1);
      for (const one of old) all.splice(all.indexOf(one), 1)[0].close();
      all.unshift(added);
      element.prepend(added.element);
      added.element.scrollIntoView({ block: "nearest" });
    },
    close: () => all.forEach((one) => one.close()),
  };
}

/**
 * @param {Json} work
 * @param {Companion} [companion] A view that shows the call.
 */
function run(work, companion) {
  const began = Date.now();
  const state = h("span", { role: "status" }, badge("Running", "busy"));
  const timing = h("span", "hint grow", clock(began));
  const progress = h("div", "progress");
  const body = h("div", "stack");
  /** @type {string | undefined} */
  let taskId;
  let isOver = false;

  const job = start(work, (event) => {
    if (event.type === "warning") body.append(notice(event.text, "warn"));
    if (event.type === "progress") {
      const { progress: value, total, message } = event.progress;
      const bar = h("progress", total > 0 ? { value, max: total } : {});
      fill(progress, bar, text(message) || `${text(value)}${total ? ` of ${text(total)}` : ""}`);
    }
    if (event.type === "task") {
      taskId = event.task.taskId;
      fill(state, badge(`Task: ${text(event.task.status)}`, "busy"));
      fill(progress, h("progress"), text(event.task.statusMessage));
    }
  });
  // A task is not ended by dropping its call, and is followed until it says that it has ended.
  const cancelTask = () =>
    request("tasks/cancel", { taskId }).catch((error) => body.append(notice(explain(error))));
  const actions = h(
    "span",
    "bar",
    button("Cancel", () => (taskId ? cancelTask() : job.cancel())),
  );
  const view = companion?.(job.done);
  const bar = h("div", "bar", state, timing, actions);
  const element = h("section", "card run", bar, progress, view?.element, body);
  const copied = command(work, job.id);

  /** @type {(label: string, kind: string, raw: unknown, shown?: Node) => void} */
  function end(label, kind, raw, shown) {
    isOver = true;
    fill(state, badge(label, kind));
    timing.append(` · ${duration(Date.now() - began)}`);
    fill(progress);
    fill(
      actions,
      copied && copyButton("Copy as rondo call", copied),
      copyButton("Copy JSON", () => pretty(raw)),
      button("Close", close, "quiet"),
    );
    if (shown)
      body.append(
        shown,
        disclosure("JSON", () => jsonBlock(raw)),
      );
  }
  job.done.then(
    (given) =>
      end(
        given?.isError ? "Tool error" : "Done",
        given?.isError ? "bad" : "good",
        given,
        result(given),
      ),
    (error) =>
      error.cancelled ? end("Cancelled", "", error) : end("Failed", "bad", error, failure(error)),
  );

  async function close() {
    job.cancel();
    element.hidden = true;
    await view?.close();
    element.remove();
  }
  return { element, close, isOver: () => isOver };
}

function failure(/** @type {Json} */ error) {
  const pages = array(error.data?.elicitations).filter(isObject).slice(0, MOST_PAGES);
  const links = pages.flatMap((page) => [h("p", "", text(page.message)), urlBody(page)]);
  return h("div", "stack", notice(explain(error)), ...links);
}
