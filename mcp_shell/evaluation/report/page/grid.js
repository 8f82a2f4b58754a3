const TASKS_PER_PAGE = 25;
const CELLS_PER_ROW = 100;
const GRID_KEYS = ["find", "show", "tasks"];
const countPasses = (trials) => trials.filter((trial) => trial.passed).length;
const countScored = (trials) => trials.filter((trial) => !trial.unscored).length;
const getFailureLabel = (trial) =>
  !trial.passed && (trial.failure ?? (trial.unscored ? "unscored" : "unclassified"));

function formatPassCount(trials) {
  if (!trials.length) return "not run";
  return countScored(trials) ? `${countPasses(trials)}/${countScored(trials)}` : "unscored";
}

function renderCell(trial) {
  const title = joinParts(trial.task, `trial ${trial.id}`, trial.side, trial.model, trial.kind);
  const details = joinParts(
    "reward" in trial && `reward ${formatNumber(trial.reward)}`,
    trial.reasons[0]?.slice(0, 300),
  );
  // Show the failure class's initial, so that colour is not the only indicator.
  return createElement(
    "button.cell",
    {
      kind: trial.kind,
      trial,
      tabIndex: -1,
      title: details ? `${title}\n${details}` : title,
      ariaLabel: title,
      onclick: () => updateUrlState(trial.urlState),
    },
    trial.passed ? "✓" : trial.unscored ? "?" : (trial.failure?.[0] ?? "✕"),
  );
}

function renderCells(trials, maxCount = CELLS_PER_ROW) {
  const container = createElement("div.cells", {}, trials.slice(0, maxCount).map(renderCell));
  if (trials.length > maxCount) {
    const onclick = () => {
      const expanded = renderCells(trials, maxCount * 10);
      container.replaceWith(expanded);
      expanded.children[maxCount].focus();
    };
    container.append(
      createElement(
        "button.cell.rest",
        { tabIndex: -1, onclick },
        `${formatNumber(trials.length - maxCount)} more`,
      ),
    );
  }
  return container;
}

function formatTopReason(trials) {
  const [[reason, count] = []] = countValues(trials, (trial) =>
    trial.passed ? [] : [trial.reasons[0]],
  );
  return reason && (count > 1 ? `${count} × ` : "") + reason.slice(0, 300);
}

// If `label` is a failure class, show the most common reason within that class.
function renderTaskRow(task, label) {
  const groups = Map.groupBy(task.trials, getColumnName);
  const renderGroup = (name) => {
    const trials = groups.get(name) ?? [];
    return createElement(
      "div.group",
      { role: "gridcell" },
      columns.length > 1 && createElement("small.label", {}, renderName(name)),
      renderCells(trials),
      createElement("small.n", {}, formatPassCount(trials)),
    );
  };
  const kind = task.change && (task.change < 0 ? "worse" : "better");
  const classTrials = task.trials.filter((trial) => getFailureLabel(trial) === label);
  const candidates = classTrials.length ? classTrials : task.trials;
  const trialsOfB = candidates.filter((trial) => trial.side !== "A");
  const reason = formatTopReason(trialsOfB.length || !classTrials.length ? trialsOfB : candidates);
  return createElement(
    "div.task",
    { role: "row" },
    createElement("code", { role: "rowheader" }, renderName(task.id)),
    columns.map(renderGroup),
    createElement(
      "div.why-not",
      { role: "gridcell" },
      task.note && createElement("small.n.note", { kind }, task.note),
      task.regressed && renderTag("worse", "regressed"),
      reason && createElement("small.reason", { title: reason }, reason),
    ),
  );
}

// Make the cells in `container` a single tab stop, navigated with the arrow keys.
function bindArrowKeys(container) {
  const getCells = (element) => [...(element?.querySelectorAll(".cell") ?? [])];
  container.addEventListener("focusin", ({ target }) => {
    if (!target.matches(".cell")) return;
    for (const tabStop of container.querySelectorAll('.cell[tabindex="0"]')) tabStop.tabIndex = -1;
    target.tabIndex = 0;
  });
  container.addEventListener("keydown", (event) => {
    const row = event.target.closest(".task");
    if (!row || event.altKey || event.metaKey) return;
    const cells = getCells(event.ctrlKey ? container : row);
    const index = cells.indexOf(event.target);
    const getCellInRow = (otherRow) => getCells(otherRow)[index] ?? getCells(otherRow).at(-1);
    const getTarget = {
      ArrowLeft: () => cells[index - 1],
      ArrowRight: () => cells[index + 1],
      ArrowUp: () => getCellInRow(row.previousElementSibling),
      ArrowDown: () => getCellInRow(row.nextElementSibling),
      Home: () => cells[0],
      End: () => cells.at(-1),
    }[event.key];
    // The dialog has one row, so Up and Down keep their default action, which scrolls it.
    if (!getTarget || (container.open && ["ArrowUp", "ArrowDown"].includes(event.key))) return;
    event.preventDefault();
    getTarget()?.focus();
  });
}

function getTaskLabels(task) {
  const { trials, change, regressed } = task;
  const labels = trials.map(getFailureLabel);
  if (trials[0].side)
    return [regressed && "regressed", change < 0 && "worse", change > 0 && "better", ...labels];
  const isFlaky = (group) => countPasses(group) && countPasses(group) < countScored(group);
  return [
    [...Map.groupBy(trials, getColumnName).values()].some(isFlaky) && "flaky",
    countScored(trials) && !countPasses(trials) && "always failing",
    ...labels,
  ];
}

function setUpGrid(form) {
  const grid = getById("grid");
  const counts = countValues(tasks, getTaskLabels);
  form.elements.show.append(
    ...[...counts].map(([label, n]) => new Option(`${label} (${formatCount(n, "task")})`, label)),
  );
  bindForm(form, { tasks: "" });
  bindArrowKeys(grid);
  document.body.style.setProperty("--columns", columns.length);
  document.body.style.setProperty("--label", Math.max(...columns.map((name) => name.length)));
  grid.classList.toggle("stacked", columns.length > 4);
  const renderHeading = () =>
    createElement(
      "div.task.heading",
      { role: "row" },
      ["task", ...columns, ""].map((name) =>
        createElement("small", { role: "columnheader" }, name),
      ),
    );
  const showPage = createPager(grid, TASKS_PER_PAGE, "task", (page) =>
    updateUrlState({ tasks: page }),
  );
  registerView(GRID_KEYS, (state) => {
    fillForm(form, state);
    const query = normalizeQuery(state.find);
    const containsQuery = (text) => text?.toLowerCase().includes(query);
    const matchesQuery = (task) =>
      containsQuery(task.id) ||
      containsQuery(task.trials[0].category) ||
      task.trials.some(
        (trial) =>
          trial.reasons.some(containsQuery) || TEXT_KEYS.some((key) => containsQuery(trial[key])),
      );
    const matchingTasks = tasks.filter(
      (task) =>
        (!state.show || getTaskLabels(task).includes(state.show)) && (!query || matchesQuery(task)),
    );
    showPage(matchingTasks, state.tasks, (pageItems) => [
      ...(columns.length > 1 ? [renderHeading()] : []),
      ...pageItems.map((task) => renderTaskRow(task, state.show)),
    ]);
    grid.querySelector(".cell")?.setAttribute("tabindex", 0);
  });
}
