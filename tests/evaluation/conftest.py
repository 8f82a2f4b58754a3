import atexit
import gc

# Tune the garbage collector as `mcp-shell eval` does, because these tests import the providers'
# SDKs, Dask and the MCP client.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
