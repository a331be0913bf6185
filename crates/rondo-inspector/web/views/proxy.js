// Runs on a sandbox's own origin. It loads one view, and passes messages between it and the host.

const RESERVED = "ui/notifications/sandbox-";
const host = document.body.dataset.host ?? "";
const view = document.createElement("iframe");

addEventListener("message", ({ source, origin, data }) => {
  const isReserved = String(data?.method).startsWith(RESERVED);
  if (source === parent && origin === host) {
    if (!isReserved) view.contentWindow?.postMessage(data, location.origin);
    else if (data.method === `${RESERVED}resource-ready` && !view.isConnected) load(data.params);
  } else if (source === view.contentWindow && origin === location.origin && !isReserved) {
    parent.postMessage(data, host);
  }
});

function load(
  /** @type {{html: string, sandbox: string, allow: string}} */ { html, sandbox, allow },
) {
  view.setAttribute("sandbox", sandbox);
  document.body.append(Object.assign(view, { title: "View", allow, srcdoc: html }));
}

parent.postMessage({ jsonrpc: "2.0", method: `${RESERVED}proxy-ready`, params: {} }, host);

export {};
