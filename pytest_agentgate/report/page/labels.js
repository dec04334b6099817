// Labelling: the two queues, the bar under an open case, and the judge's figures.

const trialKey = (row, trial) =>
  labelKey({ suite: row.suite, case: row.id, subject: row.subjects[trial] });
const isDecided = (label) => Boolean(label?.verdict || label?.better);
const QUEUES = {
  sample: {
    title: "Random sample",
    rows: INDEX.cases.filter((row) => row.lot).sort((a, b) => (a.lot < b.lot ? -1 : 1)),
    trial: () => 0,
    // A label that was given elsewhere is confirmed here, since the lot must skip no case.
    done(row) {
      const label = labelOf(trialKey(row, 0));
      return isDecided(label) && Boolean(label.sampled);
    },
  },
  doubtful: {
    title: "Doubtful cases",
    rows: INDEX.cases.filter((row) => row.doubt !== undefined),
    trial: (row) => row.doubt,
    done: (row) => isDecided(labelOf(trialKey(row, row.doubt))),
  },
};
// The criterion that the next digit gives a band to, and what the last action came to.
let nextCriterion = 0;
let lastSaid = "";

function rowLabels(row) {
  if (!labelStore.saved.size && !labelStore.unsent.size) return [];
  return row.subjects.map((_, trial) => labelOf(trialKey(row, trial))).filter(isDecided);
}

function labelChip(label) {
  return label.verdict ? `labelled ${label.verdict}` : "labelled";
}

function openQueue(name, from) {
  const { rows, done } = QUEUES[name];
  const after = rows.indexOf(from) + 1;
  const row = [...rows.slice(after), ...rows.slice(0, after)].find((other) => !done(other));
  if (!row && from) lastSaid += " Every case in this queue has a label.";
  openCase(row ?? from ?? rows[0], { queue: name });
}

/** The answers to choose from, each with its key. */
function answersFor({ trial, queue }) {
  if (!trial.other) {
    return [["p", "Pass", { verdict: "pass" }], ["f", "Fail", { verdict: "fail" }]];
  }
  const [a, b] = queue === "sample" && trial.swapped ? ["other", "own"] : ["own", "other"];
  return [["a", "A is better", { better: a }], ["b", "B is better", { better: b }],
    ["e", "Neither", { better: "neither" }]];
}

const heldLabel = (view) => labelOf(labelKey(view.trial.label)) ?? {};

function changeLabel(view, change, changed = Object.keys(change)) {
  const { verdict, better, bands, note, sampled } = heldLabel(view);
  const given = { verdict, better, bands: bands ?? {}, note: note ?? "", sampled: sampled ?? false };
  keepLabel({ ...view.trial.label, ...given, ...change }, changed);
}

function answer(view, title, change) {
  if (view !== opened) return;
  changeLabel(view, view.queue === "sample" ? { ...change, sampled: true } : change);
  const { judged } = view.trial.label;
  const decision = (judged ?? view.trial).decision;
  const winner = view.trial.other && { pass: "own", fail: "other" }[decision];
  const said = winner
    ? answersFor(view).find(([, , { better }]) => better === winner)[1] : words(decision);
  lastSaid = `${view.row.id}: you said “${title}”, `
    + `the ${judged ? "judge" : "gate"} “${said}”.`;
  if (view.queue) openQueue(view.queue, view.row);
  else drawLabelBar();
}

function setBand(view, id, band) {
  const bands = { ...heldLabel(view).bands, [id]: Number(band) };
  if (band === "") delete bands[id];
  changeLabel(view, { bands }, [`band ${id}`]);
}

function criteriaOf(view) {
  return view.trial.other ? [] : INDEX.suites[view.row.suite].criteria;
}

/** Returns whether the key was one of labelling's. */
function onLabelKey(key) {
  const view = opened;
  if (!view?.trial.label) return false;
  const chosen = answersFor(view).find(([own]) => own === key);
  const criteria = criteriaOf(view);
  const criterion = criteria[nextCriterion];
  if (chosen) answer(view, chosen[1], chosen[2]);
  else if (key === "n") $("#note").focus();
  else if (key === "x") removeLabel(view);
  else if (criterion && Object.hasOwn(criterion.bands, key)) {
    setBand(view, criterion.id, key);
    nextCriterion = (nextCriterion + 1) % criteria.length;
    drawLabelBar();
  } else return false;
  return true;
}

function removeLabel(view) {
  changeLabel(view, { verdict: null, better: null, bands: {}, note: "" });
  lastSaid = `${view.row.id}: the label is removed.`;
  drawLabelBar();
}

function drawLabelBar() {
  const view = opened;
  const hadFocus = $("#label").contains(document.activeElement);
  $("#label").replaceChildren(...[
    view.trial.label ? labelControls(view) : h("span.muted", whyNoLabel(view)),
    INDEX.served && !view.blind && !view.trial.other && view.trial.label && promoteForm(view),
  ].flat().filter(Boolean));
  if (hadFocus) focusTranscript();
  drawLabelStatus();
}

function whyNoLabel({ row }) {
  return INDEX.suites[row.suite].mode === "calibration"
    ? "This case's label is in its dataset." : "This trial can't be labelled.";
}

function labelControls(view) {
  const held = heldLabel(view);
  const answers = answersFor(view).map(([key, title, change]) => h("button", {
    ariaPressed: String(Object.entries(change).every(([name, value]) => held[name] === value)),
    onclick: () => answer(view, title, change),
  }, h("kbd", key), ` ${title}`));
  const bands = criteriaOf(view).map(({ id, bands, description }, at) =>
    h(at === nextCriterion ? "label.next" : "label", { title: description }, `${id} `,
      h("select", { onchange: ({ target }) => setBand(view, id, target.value) },
        h("option", { value: "" }, "band"),
        Object.entries(bands).map(([value, text]) => h("option",
          { value, selected: String(held.bands?.[id]) === value }, `${value}: ${text}`)))));
  const note = h("input", {
    id: "note", ariaLabel: "Note", placeholder: "Note (n)", value: held.note ?? "",
    autocomplete: "off",
    oninput: ({ target }) => changeLabel(view, { note: target.value }),
    onkeydown(event) {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      focusTranscript();
    },
  });
  const remove = h("button", { onclick: () => removeLabel(view) }, h("kbd", "x"), " Remove");
  return [h("b", "Your label"), ...answers, ...bands, note, remove];
}

function promoteForm({ row }) {
  const memory = `agentgate dataset ${row.suite}\n`;
  const to = h("input", { ariaLabel: "Dataset", placeholder: "a file, such as bad_cases.yaml",
    value: recalled(memory)[0] ?? "" });
  async function onsubmit(event) {
    event.preventDefault();
    remember(memory, to.value);
    const asked = ask("promote", { suite: row.suite, case: row.id, to: to.value });
    lastSaid = await asked.then(({ done }) => `${done}.`, (error) => `Not promoted: ${error.message}.`);
    drawLabelStatus();
  }
  return h("details.promote", h("summary", "Promote"),
    h("form.chips", { onsubmit }, to, h("button", "Add to this dataset")));
}

function whereLabelsAre() {
  const { unsent, problem, file } = labelStore;
  const count = `${whole(unsent.size)} ${unsent.size === 1 ? "label is" : "labels are"}`;
  if (problem) {
    const waiting = unsent.size ? ` ${count} waiting in this browser.` : "";
    return [badge("fail", "not saved"), ` ${problem}.${waiting}`];
  }
  if (INDEX.served) return unsent.size ? "Saving…" : `Labels are saved in ${file}.`;
  if (!unsent.size) return "Labels stay in this browser until you download them.";
  return [`${count} in this browser alone. `,
    h("button.link", { onclick: downloadLabels }, "Download labels"), ", then run ",
    h("code", "agentgate labels add new-labels.jsonl")];
}

function drawLabelStatus() {
  const queue = QUEUES[opened?.queue];
  $("#label-status").replaceChildren(h("span",
    queue && h("b", `${queue.title}: ${progress(queue)}. `), `${lastSaid} `, whereLabelsAre()));
}

const progress = ({ rows, done }) =>
  `${whole(rows.filter(done).length)} of ${whole(rows.length)} labelled`;

function drawLabelSection() {
  for (const [name, queue] of Object.entries(QUEUES)) {
    const button = $(`[data-queue=${name}]`);
    button.disabled = !queue.rows.length;
    button.nextElementSibling.textContent = queue.rows.length ? progress(queue) : "none";
  }
  $("#labels-place").replaceChildren(h("span", whereLabelsAre()));
  $("#label-figures").replaceChildren(...labelStore.figures.map(({ suite, tiles, lines }) =>
    h("figure.card", h("figcaption", suite, h("small", "with 95% intervals")),
      h("dl.tiles", tiles.map(([name, value, note]) =>
        h("div", h("dt", name), h("dd", value, h("small", note))))),
      lines.map((line) => h("p", line)))));
}
