// Reports a module that was loaded from a root although the code at hand has another version.
// Loaded through NODE_OPTIONS. It mirrors sitecustomize.py.
const { existsSync, fstatSync, readFileSync, realpathSync, statSync, writeSync } = require("node:fs");
const { dirname, join, relative, resolve } = require("node:path");

const REPORT_FD = 200;
const roots = (process.env.MCP_SHELL_ROOTS ?? "").split("\n");
const tempDirectories = [process.env.TMPDIR ?? "/tmp", "/tmp"];

const isFile = (path) => existsSync(path) && statSync(path).isFile();
const isInRoots = (path) => roots.some((root) => `${path}/`.startsWith(`${root}/`));

// Return `path` and its ancestors, up to the top of its checkout, root or temp directory.
function listAncestors(path) {
  const isTop = [...roots, ...tempDirectories, "/"].includes(path) || existsSync(`${path}/.git`);
  return isTop ? [path] : [path, ...listAncestors(dirname(path))];
}

// Return the version of `file` in the other checkout or the copy that contains `start`.
function findCounterpart(file, start) {
  const [top, directories] = [listAncestors(file).pop(), listAncestors(start)];
  const startTop = directories[directories.length - 1];
  if (startTop === top) return undefined;
  const parts = relative(top, file).split("/");
  if (isInRoots(start)) {
    const hasWorkTree = isFile(`${top}/.git`) || isFile(`${startTop}/.git`);
    return hasWorkTree ? [join(startTop, ...parts)].find(isFile) : undefined;
  }
  // A copy may begin at any directory of the original.
  return parts
    .slice(0, Math.max(1, parts.length - 1))
    .flatMap((_, offset) => directories.map((directory) => join(directory, ...parts.slice(offset))))
    .find(isFile);
}

function reportOtherCopy(cwd, resolvedUrls) {
  const { fileURLToPath } = require("node:url");
  const fileUrls = [...resolvedUrls].filter((url) => url.startsWith("file:"));
  const loaded = new Set([...Object.keys(require.cache), ...fileUrls.map((url) => fileURLToPath(url))]);
  // The tests of a copy may be run by their path, from any directory.
  const directories = process.argv
    .slice(1)
    .map((arg) => resolve(cwd, arg))
    .map((path) => (isFile(path) ? dirname(path) : path))
    .filter((path) => tempDirectories.some((temp) => path.startsWith(`${temp}/`)))
    .filter((path) => !tempDirectories.includes(path) && !isInRoots(path));
  for (const file of [...loaded].filter((path) => isInRoots(path) && !path.includes("/node_modules/"))) {
    for (const start of [cwd, ...directories]) {
      const counterpart = findCounterpart(file, start);
      if (!counterpart || loaded.has(realpathSync(counterpart))) continue;
      if (!readFileSync(file).equals(readFileSync(counterpart))) {
        writeSync(REPORT_FD, `\0${file}\x1f${counterpart}\0`);
        return;
      }
    }
  }
}

// The hook must never change the program's output.
function runSilently(action) {
  try {
    action();
  } catch {}
}

runSilently(() => {
  if (!fstatSync(REPORT_FD).isFIFO()) return;
  const [cwd, resolvedUrls] = [process.cwd(), new Set()];
  process.on("exit", () => runSilently(() => reportOtherCopy(cwd, resolvedUrls)));
  require("node:module").registerHooks?.({
    resolve(specifier, context, next) {
      const result = next(specifier, context);
      resolvedUrls.add(result.url);
      return result;
    },
  });
});
