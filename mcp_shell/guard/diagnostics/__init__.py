"""Built-in rules that report how the sandbox and the guard affected a call's result."""
