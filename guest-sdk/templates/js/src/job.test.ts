import assert from "node:assert/strict";
import { test } from "node:test";
import { run } from "wasmill/testing";

import job from "./job.js";

test("counts words", async () => {
  const { output } = await run(job, { input: "to be or\nnot\tto  be" });
  assert.equal(output, "be\t2\nnot\t1\nor\t1\nto\t2\n");
});
