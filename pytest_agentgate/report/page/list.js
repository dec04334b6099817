// The list of cases: its filters and its search.

const PAGE = 50;
const FACETS = {
  decision: (row) => [row.decision, row.decision !== "pass" && "not passed", row.hard && "hard",
    row.excuse, row.unstable && "unstable", row.unseen && "not all seen"],
  in: (row) => [row.suite],
  tag: (row) => row.tags,
  layer: (row) => row.layers,
  change: (row) => [row.change, row.retried],
};
const byId = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  "": () => 0,
  score: (a, b) => (a.score ?? -1) - (b.score ?? -1),
  id: (a, b) => byId.compare(a.id, b.id),
};
const filters = $("#filters")?.elements;
let listed = [];
let shown = PAGE;
let searches = 0;
let hits = new Map();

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
    filters[name].hidden = groups.length < (name === "in" ? 2 : 1);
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

function currentSearch() {
  const pattern = searchPattern(filters.search.value);
  return pattern && { pattern, inPrompts: filters.prompts.checked };
}

/** Matches in the rows show at once; those deep in transcripts join as blocks are unpacked. */
async function refresh() {
  const own = ++searches;
  const rows = filtered();
  const search = currentSearch();
  const found = new Set(search ? rows.filter((row) => rowMatches(row, search.pattern)) : rows);
  let drawn;
  const show = (searching) => {
    listed = rows.filter((row) => found.has(row));
    drawn = performance.now();
    draw(searching);
  };
  shown = PAGE;
  hits = new Map();
  show(Boolean(search));
  if (!search) return;
  for await (const matches of deepHits(rows, search.pattern, search.inPrompts)) {
    if (own !== searches) return;
    for (const [row, hit] of matches) {
      found.add(row);
      hits.set(row, hit);
    }
    if (matches.length && performance.now() - drawn > 300) show(true);
  }
  if (own === searches) show(false);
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
  const suite = !filters.in.hidden && row.suite.split("::").at(-1);
  const hit = hits.get(row);
  const labelled = new Set(rowLabels(row).map(labelChip));
  return h("tr", { onclick },
    h("td", badge(row.decision)),
    h("th", { scope: "row" }, link, h("small", row.input)),
    h("td", row.summary,
      hit && h("p.excerpt", h("small", `${hit.place}: `), hit.before, h("mark.found", hit.words), hit.after),
      h("div.chips", h("small", suite), [...states(row), ...labelled, ...row.tags].map(chip))),
    h("td.number", fixed(row.score)));
}

function showMore(count = shown + 4 * PAGE) {
  shown = Math.max(shown, count);
  draw();
}
