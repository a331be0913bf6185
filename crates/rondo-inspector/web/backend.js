// The page's connection: commands go out as requests, and all that happens comes back as events.

import { parse } from "./json.js";

/**
 * @typedef {import("./json.js").Json} Json
 * @typedef {{id: number, done: Promise<any>, cancel: () => void}} Job
 */

// The token leaves the address bar, where a screenshot or a bookmark would keep it.
if (location.hash) sessionStorage.token = location.hash.slice(1);
history.replaceState(null, "", location.pathname);
addEventListener("hashchange", () => location.reload());

/** @type {Map<string, ((event: Json) => void)[]>} */
const listeners = new Map();
/** @type {Map<number, {work: Json, hear: (event: Json) => void}>} */
const jobs = new Map();
let lastJob = 0;
let ended = Promise.resolve();

/**
 * The `opened` and `connected` events of the present connection.
 * @type {{launch?: Json, server?: Json}}
 */
export const connection = {};

/** @type {(type: string, listener: (event: Json) => void) => void} */
export const on = (type, listener) =>
  void listeners.set(type, [...(listeners.get(type) ?? []), listener]);

/** @type {(type: string, event?: Json) => void} */
export function emit(type, event = {}) {
  Object.assign(event, { type, at: event.at ?? Date.now() });
  for (const listener of [...(listeners.get(type) ?? []), jobs.get(event.job)?.hear]) {
    // What one part cannot make of a server's data must not end the connection.
    try {
      listener?.(event);
    } catch (error) {
      reportError(error);
    }
  }
}

on("opened", (event) => (connection.launch = event));
on("connected", (event) => (connection.server = event));
on("closed", ({ cause }) => {
  connection.server = undefined;
  for (const job of [...jobs.keys()]) emit("ended", { job, error: { message: cause } });
});

/** @type {(path: string, body: Json) => Promise<Response>} */
async function post(path, body) {
  const headers = { authorization: `Bearer ${sessionStorage.token}` };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const command = (/** @type {Json} */ body) =>
  post(`/sessions/${connection.launch?.session}`, body);

let changing = Promise.resolve();

/** Ends the present connection, and then makes one with these switches. */
export function connect(/** @type {Json} */ switches) {
  changing = changing.then(async () => {
    if (connection.launch) await command({ close: {} }).catch(() => {});
    await ended;
    emit("connecting");
    await new Promise((opened) => (ended = listen(switches, () => opened(undefined))));
  });
}

/** @type {(switches: Json, opened: () => void) => Promise<void>} */
async function listen(switches, opened) {
  let cause = "`rondo inspect` is no longer running.";
  try {
    for await (const line of lines(await post("/sessions", switches))) {
      const event = parse(line);
      if (event.type === "closed") {
        cause = event.cause;
        break;
      }
      emit(event.type, event);
      opened();
    }
  } catch (error) {
    if (error instanceof Error && !(error instanceof TypeError)) cause = error.message;
  }
  emit("closed", { cause });
  opened();
}

async function* lines(/** @type {Response} */ response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let start = "";
  let yielded = performance.now();
  for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
    const parts = chunk.split("\n");
    parts[0] = start + parts[0];
    start = parts.pop() ?? "";
    for (const line of parts) {
      yield line;
      // A flood must leave room for input and painting. Timers crawl in a hidden tab.
      if (performance.now() - yielded < 12 || document.hidden) continue;
      await new Promise((resume) => setTimeout(resume));
      yielded = performance.now();
    }
  }
}

/**
 * Starts work in the backend. `done` fails with a JSON-RPC error, or one that is `cancelled`.
 * @param {Json} work
 * @param {(event: Json) => void} [onEvent]
 * @returns {Job}
 */
export function start(work, onEvent) {
  const id = ++lastJob;
  const done = new Promise((resolve, reject) => {
    const hear = (/** @type {Json} */ event) => {
      if (event.type !== "ended") return onEvent?.(event);
      jobs.delete(id);
      if (event.error) reject(event.error);
      else resolve(event.result);
    };
    jobs.set(id, { work, hear });
  });
  const started = command({ start: { job: id, work } }).catch(({ message }) =>
    emit("ended", { job: id, error: { message } }),
  );
  const cancel = async () => jobs.has(id) && command({ cancel: { job: id } });
  return { id, done, cancel: () => void started.then(cancel).catch(() => {}) };
}

/** @type {(method: string, params?: Json) => Promise<any>} */
export const request = (method, params = {}) => start({ request: { method, params } }).done;

/** What a running job does. */
export const workOf = (/** @type {number} */ job) => jobs.get(job)?.work;

/** An old server does not say which call it asks for, so that is known only if one is running. */
export function onlyCall() {
  const calls = [...jobs].filter(([, { work }]) => work.request ?? work.viewCall);
  return calls.length === 1 ? calls[0][0] : undefined;
}
