// One instance of a view: its sandbox, and the host's end of its bridge.

import { emit, on, start } from "../backend.js";
import { badge, button, explain, fill, h, notice } from "../dom.js";
import { isObject, text } from "../json.js";
import { theme, viewVariables } from "../theme.js";
import { serve } from "./requests.js";

/** @typedef {import("../json.js").Json} Json */

const START_MS = 20_000;
const TEARDOWN_MS = 2000;
const SHORTEST = 40;
const TALLEST = 1200;
const SANDBOX = "allow-scripts allow-same-origin allow-forms";
const FEATURES = {
  camera: "camera",
  microphone: "microphone",
  geolocation: "geolocation",
  clipboardWrite: "clipboard-write",
};

/** @type {Set<View>} */
const open = new Set();
addEventListener("message", (event) => open.forEach((view) => view.receive(event)));
on("theme", ({ theme }) => open.forEach((view) => view.changeContext({ theme })));
// A view belongs to the connection that it came from.
on("closed", () => open.forEach((view) => view.close()));

export class View {
  frame = h("iframe");
  /** What the view asks of the user, and what it said to the model. */
  notes = h("div", "notes");
  /** What the view declared. @type {Json | undefined} */
  declared;
  /** What its sandbox allows. @type {Json} */
  granted = {};
  displayMode = "inline";
  /** Its calls to the server. @type {Set<import("../backend.js").Job>} */
  jobs = new Set();

  #bar = h("div", "bar");
  #origin = "";
  /** Sent once, when the proxy is ready. @type {Json | undefined} */
  #resource;
  #isReady = false;
  #lastId = 0;
  #resizes = new ResizeObserver(() => this.#reportWidth());
  #width = 0;
  /** By id. The start of the view waits under 0. @type {Map<unknown, {resolve: (value: any) => void, reject: (error: unknown) => void}>} */
  #waiting = new Map();
  /** @type {Promise<void> | undefined} */
  #closing;

  /**
   * @param {string} uri
   * @param {{tool?: Json}} [purpose] With no tool, the view is for a question.
   */
  constructor(uri, { tool } = {}) {
    this.uri = uri;
    this.tool = tool;
    this.#bar.append(badge("view", "accent"), h("code", "hint grow", uri));
    this.element = h("div", "view loading", this.#bar, this.notes);
    /** Gives what the view declared, once it has said that it is ready. @type {Promise<Json>} */
    this.ready = new Promise((resolve, reject) => this.#waiting.set(0, { resolve, reject }));
    const fail = (/** @type {unknown} */ error) => this.#waiting.get(0)?.reject(error);
    setTimeout(
      () => fail(new Error(`It did not start within ${START_MS / 1000} seconds.`)),
      START_MS,
    );
    this.job = start({ view: uri }, (event) => event.type === "sandbox" && this.#load(event));
    this.job.done.catch(fail);
    open.add(this);
  }

  #load(/** @type {Json} */ { host, html, csp, dropped, permissions, prefersBorder }) {
    if (this.#closing) return;
    const features = Object.entries(FEATURES).filter(([key]) => permissions?.[key]);
    const allow = features.map(([, feature]) => feature).join("; ");
    this.granted = { csp, permissions: Object.fromEntries(features.map(([key]) => [key, {}])) };
    this.#resource = { html, sandbox: SANDBOX, allow, ...this.granted };
    this.#origin = new URL(`http://${host}:${location.port}`).origin;
    this.frame.setAttribute("sandbox", SANDBOX);
    Object.assign(this.frame, { title: this.uri, allow, src: this.#origin });
    this.element.classList.toggle("borderless", prefersBorder === false);
    this.#bar.after(this.frame);

    const reach = [
      ...new Set(Object.values(csp).flat()),
      ...features.map(([, feature]) => feature),
    ];
    if (reach.length) this.notes.append(notice(`It may use ${reach.join(", ")}`, "warn"));
    if (dropped.length) {
      const entries = dropped.slice(0, 10).map(text).join(", ");
      this.notes.append(notice(`Left out of its policy: ${entries}`, "warn"));
    }
  }

  receive(/** @type {MessageEvent} */ { source, origin, data }) {
    if (source !== this.frame.contentWindow || origin !== this.#origin) return;
    const message = asJson(data);
    if (!isObject(message) || message.jsonrpc !== "2.0") return;
    const { id, method, params } = message;
    if (text(method).startsWith("ui/notifications/sandbox-")) {
      if (!this.#resource) return;
      const loading = { method: "ui/notifications/sandbox-resource-ready", params: this.#resource };
      this.#resource = undefined;
      return this.frame.contentWindow?.postMessage({ jsonrpc: "2.0", ...loading }, this.#origin);
    }
    emit("bridge", {
      view: this.job.id,
      uri: this.uri,
      sent: false,
      text: JSON.stringify(message),
    });
    if (method === undefined) {
      const waiter = id === 0 ? undefined : this.#waiting.get(id);
      if (message.error) waiter?.reject(message.error);
      else waiter?.resolve(message.result ?? null);
    } else if (id === undefined) {
      this.#hear(method, params ?? {});
    } else {
      serve(this, method, params ?? {}).then(
        (result) => this.#send({ id, result }),
        ({ code = -32000, message, data }) => this.#send({ id, error: { code, message, data } }),
      );
    }
  }

  /** @type {(method: unknown, params: Json) => void} */
  #hear(method, params) {
    if (method === "ui/notifications/initialized" && this.declared && !this.#isReady) {
      this.#isReady = true;
      this.element.classList.remove("loading");
      this.#resizes.observe(this.frame);
      this.#waiting.get(0)?.resolve(this.declared);
    } else if (method === "ui/notifications/size-changed" && Number.isFinite(params.height)) {
      if (this.displayMode !== "inline") return;
      this.frame.style.height = `${Math.min(Math.max(params.height, SHORTEST), TALLEST)}px`;
    } else if (method === "notifications/message") {
      emit("log", { level: params.level, logger: this.uri, data: params.data });
    }
  }

  #send(/** @type {Json} */ message) {
    const json = JSON.stringify({ jsonrpc: "2.0", ...message });
    if (!open.has(this)) return;
    emit("bridge", { view: this.job.id, uri: this.uri, sent: true, text: json });
    this.frame.contentWindow?.postMessage(JSON.parse(json), this.#origin);
  }

  /** @type {(method: string, params: Json) => void} */
  notify(method, params) {
    if (this.#isReady) this.#send({ method, params });
  }

  /** @type {(method: string, params: Json) => Promise<any>} */
  request(method, params) {
    return new Promise((resolve, reject) => {
      this.#waiting.set(++this.#lastId, { resolve, reject });
      this.#send({ id: this.#lastId, method, params });
    });
  }

  context() {
    return {
      toolInfo: this.tool && { tool: this.tool },
      theme: theme(),
      styles: { variables: viewVariables() },
      displayMode: this.displayMode,
      availableDisplayModes: this.tool ? ["inline", "fullscreen"] : ["inline"],
      containerDimensions: this.#dimensions(),
      locale: navigator.language,
      timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
      userAgent: "rondo-inspector",
      platform: "web",
    };
  }

  changeContext(/** @type {Json} */ changes) {
    this.notify("ui/notifications/host-context-changed", changes);
  }

  #dimensions() {
    const { clientWidth: width, clientHeight: height } = this.frame;
    this.#width = width;
    return this.displayMode === "inline" ? { width, maxHeight: TALLEST } : { width, height };
  }

  #reportWidth() {
    if ([0, this.#width].includes(this.frame.clientWidth)) return;
    this.changeContext({ containerDimensions: this.#dimensions() });
  }

  #leave = button("Leave full screen", () => this.display("inline"));

  display(/** @type {string} */ mode) {
    this.displayMode = mode;
    if (this.element.classList.toggle("fullscreen", mode === "fullscreen"))
      this.#bar.append(this.#leave);
    else this.#leave.remove();
    this.changeContext({ displayMode: mode, containerDimensions: this.#dimensions() });
  }

  /** Closes the view, and leaves the cause in its place. */
  async giveUp(/** @type {unknown} */ error) {
    if (this.#closing) return;
    await this.close();
    fill(this.element, notice(`The view ${this.uri} is not shown: ${explain(error)}`, "warn"));
    Object.assign(this.element, { hidden: false, className: "" });
  }

  /** Tells the view, and removes it once it has answered or its time is up. */
  close() {
    return (this.#closing ??= this.#tearDown());
  }

  async #tearDown() {
    this.element.hidden = true;
    if (this.#isReady) {
      const answered = this.request("ui/resource-teardown", { reason: "The host closes the view" });
      const late = new Promise((resolve) => setTimeout(resolve, TEARDOWN_MS));
      await Promise.race([answered.catch(() => {}), late]);
    }
    open.delete(this);
    this.#resizes.disconnect();
    this.frame.remove();
    for (const job of [this.job, ...this.jobs]) job.cancel();
  }
}

/** A message can hold what JSON cannot, such as a cycle. */
function asJson(/** @type {unknown} */ data) {
  try {
    return JSON.parse(JSON.stringify(data));
  } catch {
    return undefined;
  }
}
