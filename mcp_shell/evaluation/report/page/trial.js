const TRIAL_KEYS = ["task", "trial", "of", "nth"];
const NO_TRIAL = Object.fromEntries(TRIAL_KEYS.map((key) => [key, ""]));
const findCell = (trial, container) =>
  [...container.querySelectorAll(".cell")].find((cell) => cell.trial === trial);

function renderTrialCalls(trial) {
  if (!trial.rows)
    return calls.length || !trial.prompt
      ? renderRemark("The input has no trace of this trial.")
      : "";
  if (!trial.rows.length) return renderRemark("The agent made no call.");
  const container = createElement("div", {});
  const omittedCount = trial.rows.length - trial.calls.length;
  const section = createElement(
    "div",
    {},
    createElement("h4.remark", {}, "Calls"),
    container,
    omittedCount && renderRemark(`${formatCount(omittedCount, "call")} did not fit on this page.`),
  );
  const renderPage = (page) =>
    showPage(trial.calls, page, (pageItems) =>
      pageItems.map((call) => renderCallRow(call, { open: true, inTrial: true })),
    );
  const showPage = createPager(container, CALLS_PER_PAGE, "call", renderPage);
  renderPage(1);
  return section;
}

const PATCH_LINE_KINDS = { "+": "pass", "-": "fail", "@": "note" };

function renderPatch(patch) {
  const renderLine = (line) => {
    const isHeader = /^(diff --git |--- |\+\+\+ )/.test(line);
    return isHeader
      ? createElement("b", {}, line)
      : createElement("span", { kind: PATCH_LINE_KINDS[line[0]] }, line);
  };
  return renderBlock("Patch", patch ? patch.split(/(?<=\n)/).map(renderLine) : "No change.");
}

function renderGrade([name, verdict, reason]) {
  return createElement(
    "div.line",
    {},
    renderTag(verdict),
    createElement("span", {}, createElement("b", {}, `${name}: `), reason),
  );
}

function renderTrialDetails(trial) {
  const renderField = (name, key) =>
    trial[key] !== undefined && renderBlock(name, trial[key] || " ");
  const tokenDetails = joinParts(
    trial.cached && `${formatNumber(trial.cached)} cached`,
    trial.reasoning && `${formatNumber(trial.reasoning)} reasoning`,
  );
  const { result = [], state = [] } = Object.groupBy(trial.grades, ([name]) =>
    ["verifier", "judge"].includes(name) ? "result" : "state",
  );
  // The reason of a failed verifier or judge is also among the trial's reasons.
  const isRepeated = (reason) => result.some(([, , text]) => text && reason.endsWith(text));
  const summary = joinParts(
    trial.model,
    trial.category,
    "reward" in trial && `reward ${formatNumber(trial.reward)}`,
    trial.rows && formatCount(trial.rows.length, "call"),
    "tokens" in trial &&
      formatCount(trial.tokens, "token") + (tokenDetails && ` (${tokenDetails})`),
    trial.cost,
    "seconds" in trial && `${formatNumber(trial.seconds)} s`,
  );
  return createElement(
    "div.about",
    {},
    createElement("small", {}, summary),
    trial.reasons
      .filter((reason) => !isRepeated(reason))
      .map((reason) => createElement("p.finding", { kind: trial.kind }, reason)),
    result.map(renderGrade),
    createElement(
      "div.pair",
      {},
      renderField("Expected", "expected"),
      renderField("Answer", "answer"),
    ),
    renderField("Prompt", "prompt"),
    renderField("Last message", "message"),
    trial.patch !== undefined && renderPatch(trial.patch),
    renderField("Verifier's output", "verifierOutput"),
    createElement(
      "div.pair",
      {},
      renderField("Recorded", "recorded"),
      renderField("Cited", "cited"),
    ),
    state.map(renderGrade),
    trial.origin && createElement("small", {}, `From ${trial.origin}`),
  );
}

function formatMissingTrial(task, state) {
  if (!task) return state.task ? `This report has no task ${state.task}.` : "The link names no task.";
  if (!state.trial) return `The link names no trial of task ${task.id}; add trial=N.`;
  if (columns.length > 1 && !state.of)
    return `The link must name one of ${columns.join(", ")}; add of=NAME.`;
  return `Task ${task.id} has no trial ${state.trial}${state.of ? ` of ${state.of}` : ""}.`;
}

function setUpTrial(dialog) {
  let current;
  const closeDialog = () => updateUrlState(NO_TRIAL);
  bindArrowKeys(dialog);
  dialog.oncancel = (event) => {
    event.preventDefault();
    closeDialog();
  };
  dialog.onclose = () => !dialog.open && current && closeDialog();
  // A text selection drag may start or end outside the dialog, and is not a backdrop click.
  const isOutside = (event) => event.clientX < dialog.getBoundingClientRect().left;
  let pressedOutside = false;
  dialog.onpointerdown = (event) => {
    pressedOutside = isOutside(event);
  };
  dialog.onclick = (event) =>
    event.target === dialog && pressedOutside && isOutside(event) && closeDialog();

  registerView(TRIAL_KEYS, (state) => {
    const task = tasks.find(({ id }) => id === state.task);
    const previous = current;
    current = task?.trials.find((trial) =>
      TRIAL_KEYS.every((key) => (trial.urlState[key] || "") === (state[key] ?? "")),
    );
    const isMissing = !current && TRIAL_KEYS.some((key) => state[key]);
    setAlert("trial", isMissing && formatMissingTrial(task, state));
    if (!current) {
      dialog.close();
      if (previous && document.activeElement.matches("body, .cell"))
        findCell(previous, getById("grid"))?.focus();
      return;
    }
    dialog.replaceChildren(
      createElement(
        "div.top",
        {},
        createElement(
          "div.line",
          {},
          renderTag(current.kind),
          createElement(
            "h2",
            {},
            renderName(task.id),
            createElement("small", {}, joinParts(current.side, `trial ${current.id}`)),
          ),
          createElement("button.plain.close", { onclick: closeDialog }, "Close"),
        ),
      ),
      createElement(
        "div.siblings",
        { role: "grid", ariaLabel: "The trials of this task" },
        renderTaskRow(task),
      ),
      renderTrialDetails(current),
      renderTrialCalls(current),
    );
    if (!dialog.open) dialog.showModal();
    const currentCell = findCell(current, dialog);
    if (currentCell) currentCell.ariaCurrent = true;
    (currentCell ?? dialog.querySelector(".cell")).focus();
    dialog.scrollTop = 0;
  });
}
