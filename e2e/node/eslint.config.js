import js from "@eslint/js";
import globals from "globals";

const CONSOLE = "services/gateway/console/**";

export default [
  js.configs.recommended,
  { ignores: [CONSOLE], languageOptions: { globals: globals.node } },
  // The browser tests hold functions that run in the page.
  { files: [CONSOLE, "console/**"], languageOptions: { globals: globals.browser } },
];
