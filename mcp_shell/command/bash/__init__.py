"""The bash syntax tree, its parser, and analyses that need only the tree."""
