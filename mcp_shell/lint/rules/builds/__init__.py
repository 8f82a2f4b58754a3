"""Rules for an edit or a build that did not reach the code that ran."""
