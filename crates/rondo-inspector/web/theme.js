// Light or dark: the system's choice, until the user makes one.

import { emit } from "./backend.js";
import { button } from "./dom.js";

const system = matchMedia("(prefers-color-scheme: dark)");

/** The names that MCP Apps gives to the page's variables. */
const SHARED = {
  "--color-background-primary": "--surface",
  "--color-background-secondary": "--sunken",
  "--color-background-info": "--accent-soft",
  "--color-background-danger": "--bad-soft",
  "--color-background-success": "--good-soft",
  "--color-background-warning": "--warn-soft",
  "--color-text-primary": "--text",
  "--color-text-secondary": "--quiet",
  "--color-text-info": "--accent",
  "--color-text-danger": "--bad",
  "--color-text-success": "--good",
  "--color-text-warning": "--warn",
  "--color-border-primary": "--edge",
  "--color-border-secondary": "--line",
  "--color-ring-primary": "--accent",
  "--font-sans": "--sans",
  "--font-mono": "--mono",
};

export const theme = () => localStorage.theme ?? (system.matches ? "dark" : "light");

export function viewVariables() {
  const style = getComputedStyle(document.documentElement);
  const entries = Object.entries(SHARED);
  return Object.fromEntries(entries.map(([name, ours]) => [name, style.getPropertyValue(ours)]));
}

export function themeButton() {
  const other = () => (theme() === "dark" ? "light" : "dark");
  const element = button("◐", () => apply((localStorage.theme = other())), "quiet");
  function apply(/** @type {string} */ name) {
    document.documentElement.style.colorScheme = name;
    element.title = element.ariaLabel = `Use the ${other()} theme`;
    emit("theme", { theme: name });
  }
  system.onchange = () => apply(theme());
  apply(theme());
  return element;
}
