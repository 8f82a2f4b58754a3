"""Policy files, and the static check that refuses a command before it runs."""
