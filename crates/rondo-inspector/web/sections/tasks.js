// The tasks that this page has seen. A server does not list them, so others are added by their id.

import { on, request, start, workOf } from "../backend.js";
import { catalogue, pane } from "../catalogue.js";
import { result } from "../content.js";
import { badge, button, explain, fill, form, h, notice } from "../dom.js";
import { text } from "../json.js";
import { facts } from "./server.js";

/** @typedef {import("../json.js").Json} Json */

const MOST_TASKS = 1000;
/** @type {Record<string, string>} */
const KINDS = { working: "busy", input_required: "warn", completed: "good", failed: "bad" };

const tags = (/** @type {Json} */ { status }) => [badge(text(status), KINDS[text(status)])];

export function tasksSection() {
  /** @type {Map<string, Json>} */
  const tasks = new Map();
  /** @type {Map<number, string>} */
  const followers = new Map();
  const follow = (/** @type {string} */ id) => start({ task: id }).done;

  const section = catalogue({
    title: "Tasks",
    key: (task) => text(task.taskId),
    tags,
    open(item) {
      const problem = h("div");
      /** @type {(label: string, act: () => Promise<unknown>) => HTMLElement} */
      const action = (label, act) =>
        button(label, () => act().catch((error) => fill(problem, notice(explain(error)))));
      return pane(item, { element: problem, close() {} }, (task) => {
        const { taskId, status, isFollowed } = task;
        const actions = ["working", "input_required"].includes(status) && [
          action("Cancel task", () => request("tasks/cancel", { taskId })),
          !isFollowed && action("Follow", () => follow(taskId)),
        ];
        const about = {
          Id: taskId,
          Status: task.statusMessage,
          Created: task.createdAt,
          Updated: task.lastUpdatedAt,
          "Kept for": task.ttlMs && `${task.ttlMs / 1000} s`,
        };
        const body = [
          facts(about),
          actions && h("div", "bar", ...actions),
          task.result && h("div", "card", result(task.result)),
          task.error && notice(explain(task.error)),
        ];
        return { tags: tags(task), body };
      });
    },
  });
  const show = () =>
    section.show([...tasks.values()].reverse(), "Calls that become tasks show here.");
  show();

  on("task", ({ job, task }) => {
    const id = text(task.taskId);
    const work = workOf(job);
    const name = tasks.get(id)?.name ?? (work?.request?.params ?? work?.viewCall)?.name ?? id;
    followers.set(job, id);
    tasks.set(id, { ...task, name, isFollowed: true });
    if (tasks.size > MOST_TASKS) tasks.delete([...tasks.keys()][0]);
    show();
  });
  on("ended", ({ job }) => {
    const id = followers.get(job);
    if (id === undefined || !followers.delete(job) || !tasks.has(id)) return;
    tasks.set(id, { ...tasks.get(id), isFollowed: false });
    show();
  });

  const label = "Follow a task by its id";
  const id = h("input", { placeholder: label, ariaLabel: label, required: true });
  const followTyped = () =>
    ![...followers.values()].includes(id.value.trim()) && follow(id.value.trim());
  section.sidebar.append(form(followTyped, id));
  return section;
}
