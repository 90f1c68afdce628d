// Runs in the built copy of the package. tests/e2e/store/clients has all that needs a grid.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { requestOf } from "../dist/settings.js";

test("every setting may be in camel case or dashed", () => {
  const { schemas } = JSON.parse(readFileSync(new URL("../../../api/openapi.json", import.meta.url))).components;
  const names = Object.keys(schemas.JobRequest.properties);
  assert.ok(names.includes("skip-bad-records"));
  for (const name of names) {
    const camel = name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
    for (const given of [name, camel]) assert.deepEqual(requestOf({ [given]: 1 }), { [name]: 1 });
  }
});

test("the user's own names stay, and two spellings of a setting are refused", () => {
  assert.deepEqual(requestOf({ param: { topWords: "5" } }), { param: { topWords: "5" } });
  assert.throws(() => requestOf({ outputFormat: "csv", "output-format": "jsonl" }), /output-format twice/);
  assert.deepEqual(requestOf({ "output-format": "csv", outputFormat: undefined }), { "output-format": "csv" });
});
