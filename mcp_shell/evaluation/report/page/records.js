// Parse the embedded data into cross-referenced calls, trials and tasks.
const data = JSON.parse(getById("data").textContent);
const TEXT_KEYS = ["prompt", "message", "expected", "answer", "recorded", "cited", "patch", "verifierOutput"];
// The fields of `ListedCall` in listing.py, in order.
const LISTED_CALL_FIELDS = [
  "command",
  "outcome",
  "injected",
  "exitCode",
  "durationMs",
  "cause",
  "findings",
  "programs",
  "args",
  "stdout",
  "stderr",
  "startedMs",
  "context",
];

function readInput(input) {
  const { side, texts } = input;
  const contexts = input.contexts.map((context) => ({ ...context, side }));
  const calls = input.calls.map((values, row) => {
    const call = { id: `${side}${row + 1}`, trial: null, text: null };
    for (const [index, key] of LISTED_CALL_FIELDS.entries()) call[key] = values[index];
    call.context = contexts[call.context];
    return call;
  });
  for (const trial of input.trials) {
    for (const key of TEXT_KEYS) trial[key] = texts[trial[key]];
    trial.reasons = (trial.reasons ?? []).map((index) => texts[index]);
    trial.grades = (trial.grades ?? []).map(([name, verdict, index]) => [name, verdict, texts[index]]);
    trial.kind = trial.passed ? "pass" : trial.unscored ? "unscored" : (trial.failure ?? "fail");
    trial.side = side;
    trial.calls = (trial.rows ?? []).map((row) => calls[row]).filter(Boolean);
    for (const call of trial.calls) call.trial = trial;
  }
  return { calls, trials: input.trials };
}

const inputs = data.inputs.map(readInput);
const trials = inputs.flatMap((input) => input.trials);
const getColumnName = (trial) => trial.side || trial.model || "unknown";
const columns = [...new Set(trials.map(getColumnName))].sort();
const trialsByTask = Map.groupBy(trials, (trial) => trial.task);
const tasks = data.tasks
  .map(([id, note, change, regressed]) => ({ id, note, change, regressed, trials: trialsByTask.get(id) }))
  .filter((task) => task.trials);

// Assign each trial the minimal URL state that is unique within its task.
for (const task of tasks) {
  for (const duplicates of Map.groupBy(task.trials, (t) => `${getColumnName(t)}\n${t.id}`).values()) {
    duplicates.forEach((trial, index) => {
      trial.urlState = {
        task: task.id,
        trial: trial.id,
        of: columns.length > 1 ? getColumnName(trial) : undefined,
        nth: index ? String(index + 1) : undefined,
      };
    });
  }
}

const getSessionName = ({ context }) => context.session ?? context.source ?? "unknown";

// Return `calls` grouped by session, with sessions sorted by their first call's start time. Input
// order is used where a start time is missing.
function sortBySession(calls) {
  const sortByTime = (items, getTime) =>
    items.every(getTime) ? items.sort((a, b) => getTime(a) - getTime(b)) : items;
  const getKey = (call) => `${getSessionName(call)}\n${call.context.task}\n${call.context.trial}`;
  const sessions = [...Map.groupBy(calls, getKey).values()];
  for (const session of sessions) {
    sortByTime(session, (call) => call.startedMs).forEach((call, index) => {
      call.session = session;
      call.position = index + 1;
    });
  }
  const timedSessions = sortByTime(
    sessions.filter(([first]) => first.startedMs),
    ([first]) => first.startedMs,
  );
  return [...timedSessions, ...sessions.filter(([first]) => !first.startedMs)].flat();
}

const calls = inputs.flatMap((input) => sortBySession(input.calls));
