"""The process that starts confined shells. It has none of the server's memory, keys or files.

It forks for every call and counts toward the server's memory usage, so it keeps imports minimal.
"""
