// Puts the page together.

import { on } from "./backend.js";
import { badge, fill, h, notice, tabs } from "./dom.js";
import { text } from "./json.js";
import { logPanel } from "./log.js";
import { questionDock } from "./questions/card.js";
import { promptsSection } from "./sections/prompts.js";
import { resourcesSection } from "./sections/resources.js";
import { serverSection } from "./sections/server.js";
import { skillsSection } from "./sections/skills.js";
import { tasksSection } from "./sections/tasks.js";
import { toolsSection } from "./sections/tools.js";
import { splitter } from "./splitter.js";
import { reconnect, switches } from "./switches.js";
import { themeButton } from "./theme.js";
import { timelinePanel } from "./timeline/panel.js";

const sections = [
  toolsSection(),
  resourcesSection(),
  promptsSection(),
  tasksSection(),
  skillsSection(),
  serverSection(),
];
const panels = [timelinePanel(), logPanel()];
const sectionTabs = tabs("Sections", sections);
const panelTabs = tabs("Traffic", panels);

const identity = h("div", { className: "identity", role: "status" });
const trouble = h("div", "trouble");
const logo = h("img", { src: "icon.svg", alt: "Rondo", width: 20, height: 20 });
const bodies = (/** @type {{element: Node}[]} */ pages) => pages.map(({ element }) => element);

fill(
  document.body,
  h("header", "", logo, identity, ...switches(), themeButton()),
  h("main", "", sectionTabs.bar, trouble, questionDock(), ...bodies(sections)),
  h("aside", "", splitter(), panelTabs.bar, ...bodies(panels)),
);

on("connecting", () => {
  fill(identity, badge("Connecting", "busy"));
  fill(trouble);
});
on("connected", ({ name, identity: given, revision }) => {
  document.title = `${name} · Rondo inspector`;
  fill(
    identity,
    h("h1", "", name),
    h("span", "hint", text(given?.version)),
    badge(revision, "good"),
  );
});
on("closed", ({ cause }) => {
  fill(identity, badge("Not connected", "bad"));
  fill(trouble, notice(cause));
});

/** @type {Record<string, string>} */
const PLACES = {
  "/": "main > :not([hidden]) [type=search]",
  t: "aside > :not([hidden]) [type=search]",
  q: ".question:not([hidden])",
};

addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  const isTyping = target instanceof Element && target.matches("input, textarea, select");
  if (isTyping || ctrlKey || metaKey || altKey) return;
  const place = Object.hasOwn(PLACES, key) && document.querySelector(PLACES[key]);
  if (place instanceof HTMLElement) place.focus();
  else if (sections[Number(key) - 1]) sectionTabs.show(Number(key) - 1).focus();
  else if (key === "R") reconnect();
  else return;
  event.preventDefault();
});

reconnect();
