// The access-control tier's workarounds that no variable provides. Loaded through NODE_OPTIONS.
const fs = require("node:fs");
const script = process.argv[1] ?? "";

patchMemoryUsage();
patchNetworkInterfaces();
if (/vite/.test(script)) keepViteConfigInMemory();
if (/yarn/.test(script)) skipUnreadableConfigs();

// Node reads its RSS from /proc, which is denied. The peak RSS is the best available approximation.
function patchMemoryUsage() {
  const getMemoryUsage = process.memoryUsage;
  const getPeakRss = () => process.resourceUsage().maxRSS * 1024;
  const estimateFromHeap = () => {
    const heap = require("node:v8").getHeapStatistics();
    const { total_heap_size: heapTotal, used_heap_size: heapUsed, external_memory: external } = heap;
    return { rss: getPeakRss(), heapTotal, heapUsed, external, arrayBuffers: NaN };
  };
  process.memoryUsage = Object.assign(withFallback(getMemoryUsage, estimateFromHeap), {
    rss: withFallback(getMemoryUsage.rss, getPeakRss),
  });
}

// Listing the interfaces needs a netlink socket, which is denied. No interface is usable anyway.
function patchNetworkInterfaces() {
  const os = require("node:os");
  os.networkInterfaces = withFallback(os.networkInterfaces, () => ({}));
}

// Vite, and therefore Vitest, compiles its config to a file in the project, imports it and deletes
// it. The project is read-only, so serve that module from memory.
function keepViteConfigInMemory() {
  const { mkdir, writeFile } = fs.promises;

  // Vite continues without this directory only if the error is EACCES.
  fs.promises.mkdir = (path, ...args) =>
    /\.vite-temp\/?$/.test(path) ? Promise.reject(createError("EACCES")) : mkdir(path, ...args);

  fs.promises.writeFile = async (path, source, ...args) => {
    if (!/\.timestamp-\d+-\w+\.mjs$/.test(path)) return writeFile(path, source, ...args);
    const url = require("node:url").pathToFileURL(path).href;
    require("node:module").registerHooks({
      resolve: (name, context, next) =>
        name === url ? { url, shortCircuit: true } : next(name, context),
      load: (name, context, next) =>
        name === url ? { source, format: "module", shortCircuit: true } : next(name, context),
    });
  };
}

// Yarn aborts on an unreadable config file, and the user's is denied as it may contain a token.
function skipUnreadableConfigs() {
  const { exists, existsSync, readFileSync } = fs;
  const isUnreadable = (path) => {
    try {
      if (/(yarn|npm)rc(\.yml)?$/.test(path)) readFileSync(path);
      return false;
    } catch (error) {
      return error.code === "EACCES";
    }
  };
  fs.exists = Object.defineProperties(
    (path, callback) => (isUnreadable(path) ? callback(false) : exists(path, callback)),
    Object.getOwnPropertyDescriptors(exists),
  );
  fs.existsSync = (path) => !isUnreadable(path) && existsSync(path);
  fs.readFileSync = (path, ...args) => {
    if (isUnreadable(path)) throw createError("ENOENT");
    return readFileSync(path, ...args);
  };
}

function withFallback(primary, fallback) {
  return () => {
    try {
      return primary();
    } catch {
      return fallback();
    }
  };
}

function createError(code) {
  return Object.assign(new Error(code), { code });
}
