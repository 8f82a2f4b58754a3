"""The workspace roots, their hidden files, and the git repositories in them."""
