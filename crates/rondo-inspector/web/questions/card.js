// Open questions. Who asks, and the ways to refuse, are always outside any view.

import { command, connection, emit, on, onlyCall, workOf } from "../backend.js";
import { focusFirst } from "../catalogue.js";
import { badge, button, explain, fill, h, notice } from "../dom.js";
import { text } from "../json.js";
import { View } from "../views/view.js";
import { formBody, rootsBody, samplingBody, urlBody } from "./bodies.js";

/** @typedef {import("../json.js").Json} Json */

export function questionDock() {
  const count = h("p", { className: "hint", role: "status" });
  const dock = h("div", { className: "dock", role: "region", ariaLabel: "Questions" }, count);
  const recount = () => fill(count, cards.size > 1 && `${cards.size} questions are open`);
  /** @type {Map<string, {close: () => void}>} */
  const cards = new Map();
  /** @type {Element | null} */
  let interrupted = null;

  on("question", (event) => {
    const added = card(event);
    dock.append(added.element);
    // Only the user's own call moves the focus: to the card and not to a control, where keys that
    // were meant for elsewhere could answer.
    if (!cards.size && added.job !== undefined) {
      interrupted = document.activeElement;
      added.element.focus();
    }
    cards.set(event.question, added);
    recount();
  });
  function settle(/** @type {string} */ id) {
    const hadFocus = dock.contains(document.activeElement);
    cards.get(id)?.close();
    cards.delete(id);
    recount();
    const next = dock.querySelector(".question:not([hidden])") ?? interrupted;
    if (hadFocus && next instanceof HTMLElement) next.focus();
  }
  on("settled", ({ question }) => settle(question));
  on("closed", () => [...cards.keys()].forEach(settle));
  return dock;
}

function card(/** @type {Json} */ asked) {
  const { question, key, method, params } = asked;
  const job = asked.job ?? onlyCall();
  const isElicitation = method === "elicitation/create";
  const [wish, body] = isElicitation
    ? /** @type {const} */ (["asks", params.mode === "url" ? urlBody : formBody])
    : method === "roots/list"
      ? /** @type {const} */ (["asks for roots", rootsBody])
      : /** @type {const} */ (["asks the model", samplingBody]);

  /** @type {import("./bodies.js").Reply} */
  async function reply(answer) {
    await command({ answer: { question, answer } });
    if (isElicitation) emit("answered", { job, key, answer });
  }
  const problem = h("div");
  /** @type {(label: string, answer: Json | null) => HTMLElement} */
  const refusal = (label, answer) =>
    button(label, () => reply(answer).catch((error) => fill(problem, notice(explain(error)))));

  const native = body(params, reply);
  const sides = h("div", "sides", native);
  const work = workOf(job);
  const call = work?.request?.params ?? work?.viewCall;
  const bar = h(
    "div",
    "bar",
    h("h2", "", h("strong", "", connection.server?.name), ` ${wish}`),
    h("span", "grow bar", call && badge(text(call.name ?? call.uri)), key && badge(key)),
    ...(isElicitation
      ? [refusal("Decline", { action: "decline" }), refusal("Cancel", { action: "cancel" })]
      : [refusal("Refuse", null)]),
  );
  const message = params.message && h("p", "description", params.message);
  const element = h(
    "section",
    { className: "card question", tabIndex: -1 },
    bar,
    message,
    problem,
    sides,
  );
  element.onkeydown = (event) => {
    if (event.target !== element || event.key !== "ArrowDown") return;
    event.preventDefault();
    focusFirst(element);
  };

  const view = asked.view ? new View(asked.view) : undefined;
  if (view) {
    const compare = button("Show the form", () => showForm(!!native.hidden), "quiet");
    const showForm = (/** @type {boolean} */ shown) => {
      native.hidden = !shown;
      compare.textContent = shown ? "Hide the form" : "Show the form";
    };
    showForm(false);
    bar.children[1].after(compare);
    sides.prepend(view.element);
    answerIn(view, params, reply).catch((error) => {
      fill(problem, notice(`The view was not used: ${explain(error)}`, "warn"));
      showForm(true);
      compare.remove();
      view.close();
    });
  }

  async function close() {
    element.hidden = true;
    await view?.close();
    element.remove();
  }
  return { element, job, close };
}

/**
 * This instance was made for this question, and only its response to this request is an answer.
 * @type {(view: View, params: Json, reply: import("./bodies.js").Reply) => Promise<void>}
 */
async function answerIn(view, params, reply) {
  const declared = await view.ready;
  if (!declared.elicitation) throw new Error("It did not declare `elicitation`.");
  await reply(await view.request("elicitation/create", params));
}
