import js from "@eslint/js";
import globals from "globals";

const browserSource = "crates/*/web/**";

export default [
  { ignores: ["**/target/", ".tools/"] },
  js.configs.recommended,
  { files: [browserSource + "/*.js"], languageOptions: { globals: globals.browser } },
  // Browser tests run in Node and also hand functions to the page.
  { ignores: [browserSource], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
