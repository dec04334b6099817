// The list of cases: filters, search, links to a case, and the keyboard.

const PAGE = 50;
const FACETS = {
  decision: (row) => [row.decision, row.decision !== "pass" && "not passed", row.hard && "hard",
    row.excuse, row.unstable && "unstable"],
  suite: (row) => [row.suite],
  tag: (row) => row.tags,
  layer: (row) => row.layers,
  change: (row) => [row.change],
};
const byId = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  "": () => 0,
  score: (a, b) => (a.score ?? -1) - (b.score ?? -1),
  id: (a, b) => byId.compare(a.id, b.id),
};
const filters = $("#filters")?.elements;
const dialog = $("#case");
let listed = [];
let shown = PAGE;
let searches = 0;
let opened = null;

const linkTo = (row) => `#${new URLSearchParams({ suite: row.suite, case: row.id })}`;
const links = () => [...document.querySelectorAll("#case-list a")];

function offerFilters() {
  for (const [name, valuesOf] of Object.entries(FACETS)) {
    const values = INDEX.cases.flatMap(valuesOf).filter(Boolean);
    const groups = [...Map.groupBy(values, String)].sort(([a], [b]) => byId.compare(a, b));
    for (const [value, { length }] of groups) {
      const title = name === "decision" ? words(value) : value;
      filters[name].append(h("option", { value }, `${title} (${whole(length)})`));
    }
    filters[name].hidden = groups.length < (name === "suite" ? 2 : 1);
  }
  filters.cause.hidden = INDEX.causes.length === 0;
}

function filtered() {
  let rows = INDEX.cases;
  if (filters.cause.value) {
    const members = new Set(INDEX.causes[filters.cause.value].map((key) => ROWS.get(keyOf(...key))));
    rows = rows.filter((row) => members.has(row));
  }
  for (const [name, valuesOf] of Object.entries(FACETS)) {
    const wanted = filters[name].value;
    if (wanted) rows = rows.filter((row) => valuesOf(row).includes(wanted));
  }
  return rows.toSorted(ORDERS[filters.order.value]);
}

/** Matches in the rows show at once; those deep in transcripts join as blocks are unpacked. */
async function refresh() {
  const search = ++searches;
  const rows = filtered();
  const needle = filters.search.value.trim().toLowerCase();
  const found = new Set(needle ? rows.filter((row) => rowText(row).includes(needle)) : rows);
  const rest = rows.filter((row) => !found.has(row));
  let drawn;
  const show = (searching) => {
    listed = rows.filter((row) => found.has(row));
    drawn = performance.now();
    draw(searching);
  };
  shown = PAGE;
  show(rest.length > 0);
  for await (const matches of deepMatches(rest, needle)) {
    if (search !== searches) return;
    for (const row of matches) found.add(row);
    if (matches.length && performance.now() - drawn > 300) show(true);
  }
  if (rest.length && search === searches) show(false);
}

function draw(searching = $("#case-list").ariaBusy === "true") {
  const focused = links().indexOf(document.activeElement);
  $("#case-list tbody").replaceChildren(...listed.slice(0, shown).map(rowView));
  links()[focused]?.focus({ preventScroll: true });
  $("#case-list").ariaBusy = String(searching);
  $("#more").hidden = listed.length <= shown;
  $("#count").textContent = `${whole(listed.length)} of ${whole(INDEX.cases.length)} cases`
    + (searching ? ", searching the transcripts…" : "");
}

function rowView(row) {
  const link = h("a", { href: linkTo(row) }, row.id);
  const onclick = (event) => {
    if (event.target !== link && getSelection().isCollapsed) link.click();
  };
  const suite = !filters.suite.hidden && row.suite.split("::").at(-1);
  return h("tr", { onclick },
    h("td", badge(row.decision)),
    h("th", { scope: "row" }, link, h("small", row.input)),
    h("td", row.summary, h("div.chips", h("small", suite), [...states(row), ...row.tags].map(chip))),
    h("td.number", fixed(row.score)));
}

function showMore(count = shown + 4 * PAGE) {
  shown = Math.max(shown, count);
  draw();
}

/** The address names the open case, so that a link to it can be shared. */
async function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const row = ROWS.get(keyOf(wanted.get("suite"), wanted.get("case")));
  if (!row) return dialog.close();
  opened = row;
  const [details, before] = await Promise.all([row.at, row.before].map((at) => at && detailsAt(at)));
  if (opened !== row) return;
  const at = listed.indexOf(row);
  $("#case-head").replaceChildren(...caseHead(row, details));
  if (!dialog.open) dialog.showModal();
  showBody(caseBody(row, details, before));
  $("#previous").disabled = at < 1;
  $("#next").disabled = at < 0 || at === listed.length - 1;
  if (!document.activeElement.matches("dialog :enabled")) $("#close").focus();
}

function step(by) {
  if (!dialog.open) {
    const next = links().indexOf(document.activeElement) + by;
    if (next >= shown) showMore();
    return links()[next]?.focus();
  }
  const at = listed.indexOf(opened);
  if (at < 0 || !listed[at + by]) return;
  history.replaceState(null, "", linkTo(listed[at + by]));
  followAddress();
}

/** The focus goes to the case that was open last, unless it was opened from outside the list. */
function onClose() {
  if (dialog.open) return;
  const at = listed.indexOf(opened);
  if (opened && location.hash.includes("case=")) history.replaceState(null, "", "#");
  opened = null;
  if (at < 0 || document.activeElement.matches("a.chip")) return;
  if (at >= shown) showMore(at + 1);
  links()[at].focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inList = event.target.matches("#case-list a");
  const keys = event.target.matches("input, select") ? {} : { j: 1, k: -1 };
  if (inList || event.target === filters.search) keys.ArrowDown = 1;
  if (inList) keys.ArrowUp = -1;
  if (event.key === "/" && keys.j && !dialog.open) filters.search.focus();
  else if (keys[event.key]) step(keys[event.key]);
  else return;
  event.preventDefault();
}

function onClick({ target }) {
  if (target === dialog) return dialog.close();
  if (target.matches("[data-copy]")) return copy(target);
  const name = ["cause", "change", "suite"].find((facet) => facet in target.dataset);
  if (!name) return;
  $("#filters").reset();
  filters[name].value = target.dataset[name];
  $("#cases").scrollIntoView();
  filters.search.focus({ preventScroll: true });
}

if (filters) {
  offerFilters();
  $("#filters").oninput = refresh;
  $("#filters").onreset = () => setTimeout(refresh);
  $("#filters").onsubmit = (event) => event.preventDefault();
  $("#more").onclick = () => showMore();
  $("#previous").onclick = () => step(-1);
  $("#next").onclick = () => step(1);
  $("#close").onclick = () => dialog.close();
  dialog.onclose = onClose;
  addEventListener("hashchange", followAddress);
  addEventListener("keydown", onKey);
  addEventListener("click", onClick);
  refresh();
  followAddress();
}
