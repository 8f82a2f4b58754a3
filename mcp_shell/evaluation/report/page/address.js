// The URL fragment is the only store of filter and selection state. Controls update it and the page
// is rendered from it, so links, reloads and Back all restore the same view.
const views = [];
const readUrlState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const normalizeQuery = (text) => text?.trim().toLowerCase();

function formatHash(state) {
  const entries = Object.entries(state).filter(([, value]) => value || value === "0");
  return `#${new URLSearchParams(entries)}`;
}

// Register `render` to be called whenever the value of one of `keys` changes.
function registerView(keys, render) {
  views.push({ keys, render });
}

// Apply `changes` to the URL state without a history entry, when the page already shows them.
function recordUrlState(changes) {
  const state = { ...readUrlState(), ...changes };
  history.replaceState(history.state, "", formatHash(state));
  for (const view of views) view.snapshot = takeSnapshot(view, readUrlState());
}

const takeSnapshot = (view, state) => JSON.stringify(view.keys.map((key) => state[key]));

function renderViews() {
  const state = readUrlState();
  for (const view of views) {
    const snapshot = takeSnapshot(view, state);
    if (snapshot !== view.snapshot) view.render(state);
    view.snapshot = snapshot;
  }
}

// Apply `changes` to the URL state. Consecutive changes with the same `gesture`, such as the
// keystrokes of a search query, share one history entry.
function updateUrlState(changes, gesture) {
  const hash = formatHash({ ...readUrlState(), ...changes });
  const isSameGesture = gesture && history.state?.gesture === gesture;
  if (hash !== (location.hash || "#")) {
    history[isSameGesture ? "replaceState" : "pushState"]({ gesture }, "", hash);
  }
  renderViews();
}

function bindForm(form, reset) {
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) =>
    updateUrlState(
      { [target.name]: target.value, ...reset },
      target.type === "search" && target.name,
    );
}

function fillForm(form, state) {
  for (const control of form.querySelectorAll("input, select")) {
    const value = state[control.name] ?? "";
    if (control.options && ![...control.options].some((option) => option.value === value)) {
      control.append(new Option(value, value));
    }
    if (control.value !== value) control.value = value;
    if (control.options) control.hidden = control.options.length < 2;
  }
}

function addOptions(select, counts) {
  select.append(
    ...[...counts].map(([value, count]) => new Option(`${value} (${formatNumber(count)})`, value)),
  );
}

function countValues(items, getValues) {
  const counts = new Map();
  for (const item of items) {
    for (const value of new Set(getValues(item))) {
      if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
    }
  }
  return new Map([...counts].sort((a, b) => b[1] - a[1]));
}
