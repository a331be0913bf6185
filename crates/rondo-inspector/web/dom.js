// Builds the page. Strings only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Child */

const present = (/** @type {Child[]} */ children) =>
  /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] A string is the class.
 * @param {Child[]} children
 */
export function h(tag, properties = "", ...children) {
  const element = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(element, properties);
  else if (properties) element.className = properties;
  fill(element, ...children);
  return element;
}

/** @type {(element: Element, ...children: Child[]) => void} */
export const fill = (element, ...children) => element.replaceChildren(...present(children));

/** @type {(label: string, onclick: () => unknown, className?: string) => HTMLButtonElement} */
export const button = (label, onclick, className = "") =>
  h("button", { type: "button", className, onclick: () => void onclick() }, label);

export const submit = (/** @type {string} */ label) => h("button", "primary", label);

/** @type {(label: string, kind?: string) => HTMLElement} */
export const badge = (label, kind = "") => h("span", `badge ${kind}`, label);

/** @type {(text: string, kind?: string) => HTMLElement} */
export const notice = (text, kind = "bad") =>
  h("p", { className: `notice ${kind}`, role: kind === "bad" ? "alert" : "status" }, text);

/** @type {(label: string) => HTMLInputElement} */
export const searchBox = (label) =>
  h("input", { type: "search", placeholder: label, ariaLabel: label, spellcheck: false });

/** A test of whether lower-case text has every word of `query`. */
export function matcher(/** @type {string} */ query) {
  const words = query.toLowerCase().split(/\s+/);
  return (/** @type {string} */ text) => words.every((word) => text.includes(word));
}

/**
 * A form that runs `action` in place of a submission, and shows what it throws.
 * @param {() => unknown} action
 * @param {Child[]} children
 */
export function form(action, ...children) {
  const problem = h("div");
  const element = h("form", "", ...children, problem);
  element.onsubmit = async (event) => {
    event.preventDefault();
    fill(problem);
    try {
      await action();
    } catch (error) {
      fill(problem, notice(explain(error)));
    }
  };
  element.onkeydown = (event) => {
    const isLine = event.target instanceof HTMLElement && event.target.matches("textarea.line");
    const sends = event.ctrlKey || event.metaKey || (isLine && !event.shiftKey);
    if (event.key !== "Enter" || !sends || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  };
  return element;
}

/**
 * A part that is built when it is first opened.
 * @param {string} label
 * @param {() => Node} build
 */
export function disclosure(label, build) {
  const details = h("details", "", h("summary", "", label));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}

/** @type {(label: string, text: () => string) => HTMLButtonElement} */
export function copyButton(label, text) {
  const copy = async () => {
    const copying = navigator.clipboard.writeText(text());
    element.textContent = await copying.then(
      () => "Copied",
      () => "Not allowed",
    );
    setTimeout(() => (element.textContent = label), 1200);
  };
  const element = button(label, copy, "quiet");
  return element;
}

/**
 * Tabs, of which the first is shown. Hidden panels stay in the page, and so do their views.
 * @param {string} label
 * @param {{title: string, element: HTMLElement, count?: HTMLElement}[]} pages
 */
export function tabs(label, pages) {
  const buttons = pages.map(({ title, count }, index) =>
    h("button", { role: "tab", onclick: () => show(index) }, title, count),
  );
  let shown = 0;
  function show(/** @type {number} */ index) {
    shown = (index + pages.length) % pages.length;
    pages.forEach(({ element, title }, at) => {
      Object.assign(element, { hidden: at !== shown, role: "tabpanel", ariaLabel: title });
      Object.assign(buttons[at], {
        ariaSelected: `${at === shown}`,
        tabIndex: at === shown ? 0 : -1,
      });
    });
    return buttons[shown];
  }
  const bar = h("div", { role: "tablist", ariaLabel: label }, ...buttons);
  bar.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) show(shown + step).focus();
  };
  show(0);
  return { bar, show };
}

/** The message of anything that was thrown, with its JSON-RPC code if it has one. */
export const explain = (/** @type {any} */ error) =>
  `${error?.message ?? error}${error?.code ? ` (${error.code})` : ""}`;

export const duration = (/** @type {number} */ ms) =>
  ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(2)} s`;

export const clock = (/** @type {number} */ at) => new Date(at).toTimeString().slice(0, 8);

/** `url` if it is a web address. Nothing else is ever opened. */
export function webAddress(/** @type {unknown} */ url) {
  const parsed = typeof url === "string" ? URL.parse(url) : null;
  return parsed && /^https?:$/.test(parsed.protocol) ? parsed : null;
}

/**
 * A link that tells the page it opens nothing about this one.
 * @type {(url: URL, label: string, onclick: () => unknown) => HTMLElement}
 */
export function outsideLink(url, label, onclick) {
  const link = h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, label);
  link.className = "button primary";
  link.onclick = () => void onclick();
  return link;
}
