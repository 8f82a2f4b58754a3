import assert from "node:assert/strict";
import { test } from "node:test";

import { toSlug } from "./slug.js";

test("two-words", () => {
  assert.deepEqual(toSlug("a b"), "a-b");
});

test("three-words", () => {
  assert.deepEqual(toSlug("a b c"), "a-b-c");
});

test("four-words", () => {
  assert.deepEqual(toSlug("a b c d"), "a-b-c-d");
});
