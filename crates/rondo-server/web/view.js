// The view's end of the MCP Apps bridge. It defines one global, `rondo`.
"use strict";

/**
 * @typedef {Record<string, any>} Json
 * @typedef {{action: "accept" | "decline" | "cancel", content?: Json}} Answer
 * @typedef {object} ViewHandlers
 * @property {(question: Json) => Answer | Promise<Answer>} [question] Gets `message` and
 *   `requestedSchema`. If it throws, the host shows its own form.
 * @property {(args: Json) => void} [toolInput]
 * @property {(result: Json) => void} [toolResult]
 * @property {(reason?: string) => void} [toolCancelled]
 * @property {(context: Json) => void} [context] Gets the host's whole context when it changes.
 * @property {() => void | Promise<void>} [teardown] The host waits a short while for it.
 * @property {string[]} [displayModes] Those that the view can be shown in. The default is `inline`.
 */

Object.assign(globalThis, {
  rondo: {
    /**
     * Starts the view. From then on it follows the host's theme and reports its own height.
     * @param {ViewHandlers} [handlers]
     */
    async connect(handlers = {}) {
      const root = document.documentElement;
      /** @type {Map<unknown, {resolve: (result: Json) => void, reject: (error: Error) => void}>} */
      const waiting = new Map();
      /** @type {Json} */
      const context = {};
      let lastId = 0;

      // A view cannot know its host's origin, but its parent never changes.
      const send = (/** @type {Json} */ message) =>
        parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

      /** @type {(method: string, params?: Json) => Promise<Json>} */
      const request = (method, params = {}) =>
        new Promise((resolve, reject) => {
          waiting.set(++lastId, { resolve, reject });
          send({ id: lastId, method, params });
        });

      function adopt(/** @type {Json} */ changes = {}) {
        Object.assign(context, changes);
        if (context.theme) root.dataset.theme = root.style.colorScheme = context.theme;
        for (const [name, value] of Object.entries(changes.styles?.variables ?? {})) {
          root.style.setProperty(name, value);
        }
        handlers.context?.(context);
      }

      /** @type {Map<string, ((params: Json) => unknown) | undefined>} */
      const methods = new Map(
        Object.entries({
          "elicitation/create": handlers.question,
          ping: () => {},
          "ui/resource-teardown": async () => void (await handlers.teardown?.()),
          "ui/notifications/host-context-changed": adopt,
          "ui/notifications/tool-result": handlers.toolResult,
          "ui/notifications/tool-input": (/** @type {Json} */ params) =>
            handlers.toolInput?.(params.arguments ?? {}),
          "ui/notifications/tool-cancelled": (/** @type {Json} */ params) =>
            handlers.toolCancelled?.(params.reason),
        }),
      );

      addEventListener("message", async ({ source, data }) => {
        if (source !== parent || data?.jsonrpc !== "2.0") return;
        const { id, method, params = {}, result, error } = data;
        const handle = methods.get(method);
        if (method === undefined) {
          if (error) waiting.get(id)?.reject(Object.assign(new Error(error.message), error));
          else waiting.get(id)?.resolve(result);
          waiting.delete(id);
        } else if (id === undefined) {
          handle?.(params);
        } else if (!handle) {
          send({ id, error: { code: -32601, message: `The view does not take ${method}` } });
        } else {
          try {
            send({ id, result: (await handle(params)) ?? {} });
          } catch (thrown) {
            send({ id, error: { code: -32603, message: String(thrown) } });
          }
        }
      });

      const host = await request("ui/initialize", {
        protocolVersion: "2026-01-26",
        appInfo: { name: document.title || "view", version: "1" },
        appCapabilities: {
          availableDisplayModes: handlers.displayModes ?? ["inline"],
          ...(handlers.question && { elicitation: {} }),
        },
      });
      adopt(host.hostContext);
      send({ method: "ui/notifications/initialized", params: {} });

      new ResizeObserver(() => {
        const height = Math.ceil(root.getBoundingClientRect().height);
        send({ method: "ui/notifications/size-changed", params: { height } });
      }).observe(root);

      return {
        capabilities: host.hostCapabilities,
        context,
        request,
        callTool: (/** @type {string} */ name, args = {}) =>
          request("tools/call", { name, arguments: args }),
      };
    },
  },
});
