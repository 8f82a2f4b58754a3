import assert from "node:assert/strict";
import { test } from "node:test";

import { addAmounts } from "./totals.js";

test("numbers", () => {
  assert.deepEqual(addAmounts([1, 2]), 3);
});

test("numeric-text", () => {
  assert.deepEqual(addAmounts([1, "2"]), 3);
});

test("decimal-text", () => {
  assert.deepEqual(addAmounts(["1.5", 1]), 2.5);
});
