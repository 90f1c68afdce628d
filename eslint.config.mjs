import { createRequire } from "node:module";

// `.ci/tool` keeps these outside the checkout, on NODE_PATH, which only `require` looks at.
const require = createRequire(import.meta.url);
const { defineConfig, globalIgnores } = require("eslint/config");
const javascript = require("@eslint/js");
const typescript = require("typescript-eslint");
const globals = require("globals");

export default defineConfig(
  globalIgnores(["**/target/", "**/dist/"]),
  javascript.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": ["error", { destructuring: "all" }] } },
  { files: ["**/*.{ts,mts}"], extends: [typescript.configs.strict] },
  { ignores: ["web/server/assets/**"], languageOptions: { globals: globals.node } },
  // The console's tests hand functions to a browser.
  {
    files: ["web/server/assets/**", "tests/e2e/console/**"],
    languageOptions: { globals: globals.browser },
  },
);
