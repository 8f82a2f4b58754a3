const CALLS_PER_PAGE = 50;
const ANY_WARNING = "any warning";
// The metrics exclude injected faults, so the list also counts them separately.
const getCallKind = (call) => (call.injected ? "injected" : call.outcome);
const FACETS = {
  outcome: (call) => [getCallKind(call)],
  rule: ({ findings }) => [
    ...findings.filter(([level]) => level === "warning").map(() => ANY_WARNING),
    ...findings.map(([, rule]) => rule),
  ],
  cause: (call) => (call.injected ? [] : [call.cause]),
  side: (call) => [call.context.side],
  model: (call) => [call.context.model ?? "unknown"],
  program: (call) => call.programs,
  session: (call) => [getSessionName(call)],
};
const CALL_KEYS = ["q", "page", "call", ...Object.keys(FACETS)];

const renderLink = (state, text) => createElement("a", { href: formatHash(state) }, text);

const reportMissingCall = (id) => setAlert("call", id && `This report has no call ${id}.`);

// Return the reason that `call` was refused: by a policy, or else by the agent's client or user.
function getRefusalReason(call) {
  const [, , message] = call.findings.find(([level]) => level === "error") ?? [];
  return message || (call.stderr || call.stdout).trim() || "The input records no reason.";
}

function renderTrialLink({ trial, context }) {
  if (!trial)
    return (
      context.task && joinParts(`task ${context.task}`, context.trial && `trial ${context.trial}`)
    );
  return createElement(
    "a.opens",
    { href: formatHash(trial.urlState) },
    `${trial.task}, trial ${trial.id}`,
  );
}

function renderCallBody(call, inTrial) {
  const { context } = call;
  const renderFinding = ([level, rule, message, suggestion]) =>
    createElement(
      "div.finding",
      { kind: level },
      createElement("b", {}, `${level} ${rule}: `),
      message,
      suggestion && createElement("pre", {}, `try: ${suggestion}`),
    );
  const isRefusedByClient =
    call.outcome === "refused" && !call.findings.some(([level]) => level === "error");
  const details = [
    [
      "result",
      joinParts(
        call.outcome,
        call.exitCode === null ? "no exit code" : `exit ${call.exitCode}`,
        call.cause,
        call.durationMs !== null && `${formatNumber(call.durationMs)} ms`,
      ),
    ],
    ["started", call.startedMs && formatTimestamp(call.startedMs)],
  ];
  const origin = [
    ["in", context.cwd],
    ["by", joinParts(context.model, context.client)],
    ["trial", !inTrial && renderTrialLink(call)],
    [
      "session",
      [
        renderLink({ session: getSessionName(call), call: call.id }, getSessionName(call)),
        `, call ${formatNumber(call.position)} of ${formatNumber(call.session.length)}`,
      ],
    ],
    ["file", context.source],
  ];
  // Within a trial, show the origin only on the first call of each session.
  if (!inTrial || call.position === 1) details.push(...origin);
  return createElement(
    "div.body",
    {},
    call.injected &&
      createElement(
        "div.finding",
        { kind: "injected" },
        createElement("b", {}, "injected fault: "),
        `the suite made this call ${call.outcome === "timeout" ? "time out" : "fail"}.`,
      ),
    call.findings.map(renderFinding),
    isRefusedByClient &&
      createElement(
        "div.finding",
        { kind: "refused" },
        createElement("b", {}, "refused: "),
        getRefusalReason(call),
      ),
    context.tool && renderBlock("command", call.command),
    call.outcome !== "refused" && [
      ["stdout", "stderr"].map((name) => call[name] && renderBlock(name, call[name])),
      !call.stdout && !call.stderr && createElement("small", {}, "No output."),
    ],
    createElement(
      "dl",
      {},
      details
        .filter(([, value]) => value)
        .map(([name, value]) =>
          createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value)),
        ),
    ),
  );
}

function renderCallRow(call, { open, onToggle, inTrial }) {
  const { tool } = call.context;
  const onclick = (event) => {
    const selection = getSelection();
    const isSelecting =
      event.detail && !selection.isCollapsed && summary.contains(selection.anchorNode);
    if (isSelecting) event.preventDefault();
    else onToggle?.(call, !row.open);
  };
  const summary = createElement(
    "summary",
    { onclick },
    createElement("small.position", { title: "Position in its session" }, `${call.position}`),
    renderTag(getCallKind(call)),
    createElement(
      "code",
      {},
      tool ? [createElement("b", {}, tool), ` ${call.args}`] : call.command,
    ),
    createElement(
      "span.why",
      {},
      !call.injected && call.cause && createElement("small", {}, call.cause),
      call.findings.map(([level, rule]) => createElement("small", { kind: level }, rule)),
    ),
    call.outcome === "refused" && createElement("small.refusal", {}, getRefusalReason(call)),
  );
  const row = createElement("details", { open }, summary, renderCallBody(call, inTrial));
  return row;
}

function renderSessionHeading(call) {
  const { context, session } = call;
  const name = getSessionName(call);
  return createElement(
    "div.session",
    {},
    createElement(
      "b",
      {},
      context.side && `${context.side}: `,
      renderTrialLink(call) ||
        renderLink({ session: name, call: call.id }, renderName(context.source ?? name)),
    ),
    createElement(
      "small",
      {},
      joinParts(
        context.source && context.session,
        context.model,
        formatCount(session.length, "call"),
        session[0].startedMs && formatTimestamp(session[0].startedMs),
      ),
    ),
  );
}

function getSearchText(call) {
  const { context, trial } = call;
  call.text ??= [
    call.command,
    call.args,
    call.stdout,
    call.stderr,
    getCallKind(call),
    call.cause,
    ...call.findings.flat(),
    ...Object.values(context),
    trial?.task,
  ]
    .join("\n")
    .toLowerCase();
  return call.text;
}

function setUpCalls(form) {
  for (const select of form.querySelectorAll("select")) {
    const counts = countValues(calls, FACETS[select.name]);
    if (select.name !== "model" || counts.size > 1) addOptions(select, counts);
  }
  bindForm(form, { page: "", call: "" });
  const showPage = createPager(getById("found"), CALLS_PER_PAGE, "call", (page) =>
    updateUrlState({ page, call: "" }),
  );
  let currentPage;
  const saveOpenCall = (call, open) =>
    recordUrlState({ call: open && call.id, page: currentPage > 1 && currentPage });
  registerView(CALL_KEYS, (state) => {
    // Also accept a cause in its JSON form, with underscores.
    state = { ...state, cause: state.cause?.replaceAll("_", " ") };
    fillForm(form, state);
    const activeFacets = Object.keys(FACETS).filter((key) => state[key]);
    getById("chips").replaceChildren(
      ...activeFacets
        .filter((key) => !form.elements[key])
        .map((key) =>
          createElement(
            "button.plain",
            {
              type: "button",
              title: "Remove this filter",
              onclick: () => {
                updateUrlState({ [key]: "", page: "", call: "" });
                form.elements.q.focus();
              },
            },
            `${key}: ${state[key]} ✕`,
          ),
        ),
    );
    const query = normalizeQuery(state.q);
    const matchesQuery = (call) =>
      getSearchText(call).includes(query) || call.cause === query.replaceAll("_", " ");
    const matchingCalls = calls.filter(
      (call) =>
        activeFacets.every((key) => FACETS[key](call).includes(state[key])) &&
        (!query || matchesQuery(call)),
    );
    const isLinkedCall = (call) => call.id === state.call;
    const linkedIndex = matchingCalls.findIndex(isLinkedCall);
    if (linkedIndex < 0 && calls.some(isLinkedCall)) {
      setAlert("call", `Call ${state.call} does not match the filters.`);
    } else {
      reportMissingCall(linkedIndex < 0 && state.call);
    }
    const page = linkedIndex < 0 ? state.page : Math.floor(linkedIndex / CALLS_PER_PAGE) + 1;
    currentPage = page;
    showPage(matchingCalls, page, (pageItems) =>
      pageItems.flatMap((call, index) => [
        ...(call.session === pageItems[index - 1]?.session ? [] : [renderSessionHeading(call)]),
        renderCallRow(call, { open: isLinkedCall(call), onToggle: saveOpenCall }),
      ]),
    );
  });
}
