function scrollToFiltered() {
  const state = readUrlState();
  const hasAnyKey = (keys) => keys.some((key) => state[key]);
  if (hasAnyKey(CALL_KEYS))
    (document.querySelector("#found [open]") ?? getById("calls"))?.scrollIntoView();
  else if (hasAnyKey(GRID_KEYS)) getById("by-task")?.scrollIntoView();
}

// Links to a section or a trial keep the current filters. A count link replaces them, so that the
// list length matches the count.
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const linkState = Object.fromEntries(new URLSearchParams(anchor.hash.slice(1)));
  if (anchor.matches("nav a")) {
    const section = getById(anchor.hash.slice(1));
    section.scrollIntoView();
    section.focus({ preventScroll: true });
  } else if (anchor.matches(".opens")) {
    updateUrlState({ ...NO_TRIAL, ...linkState });
  } else {
    updateUrlState({
      ...Object.fromEntries(Object.keys(readUrlState()).map((key) => [key, ""])),
      ...linkState,
    });
    scrollToFiltered();
    const target = GRID_KEYS.some((key) => linkState[key])
      ? getById("by-task")
      : (document.querySelector("#found [open] > summary") ?? getById("calls"));
    target?.focus({ preventScroll: true });
  }
});

collapseLongLists();
addLineBreakOpportunities("h1, td:first-child, td:first-child a, .bar a, p.aside, .notes li");
if (getById("grid")) setUpGrid(getById("task-filters"));
if (getById("found")) setUpCalls(getById("filters"));
else registerView(["call"], (state) => reportMissingCall(state.call));
setUpTrial(getById("trial"));
addEventListener("popstate", ({ state }) => {
  renderViews();
  // An entry without a state is an edited address, which has no scroll position to restore.
  if (!state) scrollToFiltered();
});
renderViews();
scrollToFiltered();
