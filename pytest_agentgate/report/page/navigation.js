// The open case, the address and the keyboard. The address holds all that is shown, so that it can
// be reloaded and shared, and is replaced in place, so that Back leaves the page.

const dialog = $("#case");
// What the dialog shows: its row, trial and queue. It is null while the next case is unpacked.
let opened = null;
let wanted = null;
let pressedOutside = false;

function writeAddress() {
  const state = new URLSearchParams([...new FormData($("#filters"))].filter(([, value]) => value));
  if (wanted) {
    const { row, queue, number } = wanted;
    const trial = number === undefined ? "" : number + 1;
    for (const [name, value] of Object.entries({ suite: row.suite, case: row.id, trial, queue })) {
      if (value) state.set(name, value);
    }
  }
  history.replaceState(null, "", `#${state}`);
}

function followAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const field of [...filters].filter((field) => field.name)) {
    const value = state.get(field.name) ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value);
    else field.value = value;
    if (field.selectedIndex < 0) field.value = "";
  }
  refresh();
  if (state.has("case")) return openLinked(state);
  dialog.close();
  if ([...state.values()].some(Boolean)) $("#cases").scrollIntoView();
}

function openLinked(state) {
  const id = state.get("case");
  const row = state.has("suite")
    ? ROWS.get(keyOf(state.get("suite"), id)) : INDEX.cases.find((other) => other.id === id);
  $("#notice").hidden = Boolean(row);
  if (!row) {
    dialog.close();
    $("#notice").textContent = printable(`This run has no case “${id}”`
      + (state.has("suite") ? ` in ${state.get("suite")}.` : "."));
    return scrollTo(0, 0);
  }
  const queue = Object.keys(QUEUES).find((name) =>
    name === state.get("queue") && QUEUES[name].rows.includes(row));
  openCase(row, { queue, number: state.has("trial") ? state.get("trial") - 1 : undefined });
}

/** Without a trial's `number`, it opens where the search hit, or as the case came out. */
async function openCase(row, { queue, number } = {}) {
  number = queue ? QUEUES[queue].trial(row) : number;
  const own = wanted = { row, queue, number };
  opened = null;
  document.body.classList.add("unpacking");
  const [details, before] = await Promise.all([row.at, row.before].map((at) => at && detailsAt(at)));
  // Whether the grade may be shown depends on the labels.
  if (queue) await labelsLoaded;
  if (wanted !== own) return;
  document.body.classList.remove("unpacking");
  const search = queue ? null : currentSearch();
  number ??= search && detailHit(details, search.pattern, search.inPrompts)?.trial;
  const trial = details.trials[number] ?? typicalTrial(details);
  own.number = details.trials.length > 1 ? details.trials.indexOf(trial) : undefined;
  const blind = queue === "sample" && !QUEUES.sample.done(row);
  opened = { row, queue, details, before, trial, search, blind };
  nextCriterion = 0;
  writeAddress();

  dialog.classList.toggle("queue", Boolean(queue));
  if (!dialog.open) dialog.showModal();
  $("#case-head").replaceChildren(...caseHead(opened));
  $("#case-body").replaceChildren(...caseBody(opened).filter(Boolean));
  drawLabelBar();
  $("#previous").disabled = !neighbour(-1);
  $("#next").disabled = !neighbour(1);
  focusTranscript();
  document.querySelectorAll(".transcript").forEach(scrollToWhatMatters);
}

/** So that the arrows, Space and PageDown scroll it. */
function focusTranscript() {
  $(".transcript").focus({ preventScroll: true });
}

function neighbour(by) {
  const rows = QUEUES[wanted.queue]?.rows ?? listed;
  const at = rows.indexOf(wanted.row);
  return at < 0 ? undefined : rows[at + by];
}

function step(by) {
  if (!wanted) {
    const next = links().indexOf(document.activeElement) + by;
    if (next >= shown) showMore();
    return links()[next]?.focus();
  }
  if (neighbour(by)) openCase(neighbour(by), { queue: wanted.queue });
}

/** The focus goes to the case that was open last, unless it was opened from outside the list. */
function onClose() {
  // The event comes late, and another case may be on its way by then.
  if (dialog.open || !opened) return;
  const at = opened.queue ? -1 : listed.indexOf(opened.row);
  opened = wanted = null;
  lastSaid = "";
  writeAddress();
  draw();
  if (at < 0 || document.activeElement.matches("a.chip, input, select")) return;
  if (at >= shown) showMore(at + 1);
  links()[at].focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches("input, select");
  const inList = event.target.matches("#case-list a");
  const keys = typing ? {} : { j: 1, k: -1 };
  if (inList || event.target === filters.search) keys.ArrowDown = 1;
  if (inList) keys.ArrowUp = -1;
  if (keys[event.key]) step(keys[event.key]);
  // A key that is held down must not label cases that nobody has read.
  else if (typing || event.repeat) return;
  else if (dialog.open) {
    if (!onLabelKey(event.key)) return;
  } else if (event.key === "/") focusSearch();
  else if (event.key === "s") $("[data-queue=sample]").click();
  else if (event.key === "d") $("[data-queue=doubtful]").click();
  else return;
  event.preventDefault();
}

function focusSearch() {
  $("#cases").scrollIntoView();
  filters.search.focus({ preventScroll: true });
}

function onClick(event) {
  const { target } = event;
  // A selection that starts inside the dialog and ends outside it is a click on it too.
  if (target === dialog) return pressedOutside && dialog.close();
  if (target.matches("[data-copy]")) return copy(target);
  if (target.dataset.queue) return openQueue(target.dataset.queue);
  const link = target.closest("a[href^='#']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const state = new URLSearchParams(link.hash.slice(1));
    return state.has("case") ? openLinked(state) : $(link.hash).scrollIntoView();
  }
  const name = ["cause", "change", "in", "decision"].find((facet) => facet in target.dataset);
  if (!name) return;
  $("#filters").reset();
  filters[name].value = target.dataset[name];
  focusSearch();
}

function onFilter() {
  refresh();
  writeAddress();
}

const labelsLoaded = filters && Promise.resolve().then(loadLabels);
if (filters) {
  offerFilters();
  labelStore.onchange = () => {
    drawLabelSection();
    drawLabelStatus();
    if (!dialog.open) draw();
  };
  labelsLoaded.then(() => opened && drawLabelBar());
  $("#filters").oninput = onFilter;
  $("#filters").onreset = () => setTimeout(onFilter);
  $("#filters").onsubmit = (event) => event.preventDefault();
  $("#more").onclick = () => showMore();
  $("#previous").onclick = () => step(-1);
  $("#next").onclick = () => step(1);
  $("#close").onclick = () => dialog.close();
  dialog.onclose = onClose;
  dialog.onpointerdown = ({ target }) => (pressedOutside = target === dialog);
  addEventListener("hashchange", followAddress);
  addEventListener("keydown", onKey);
  addEventListener("click", onClick);
  followAddress();
}
