// One case: its grade, and its transcript beside the baseline's or the other run of its pair.

const SIDES = {
  pairwise: ["Chosen", "Rejected"],
  versus: ["Candidate", "Stored output"],
};

const ORIGINS = {
  live: "The agent ran live.",
  recorded: "The dataset holds this run; the agent did not run.",
  replay: "This is a replay of a recording; the agent did not run.",
  regrade: "A recording was graded again; the agent did not run.",
};

function states(row) {
  return [row.hard && "hard", row.excuse, row.change, row.retried, row.unstable && "unstable",
    row.unseen && "not all seen"].filter(Boolean);
}

function caseHead({ row, details, blind }) {
  const about = [row.suite, details.place, details.weight !== 1 && `weight ${details.weight}`];
  return [
    h("div.chips", h("h2", { id: "case-title" }, row.id),
      !blind && [badge(row.decision), [...states(row), ...row.tags].map(chip)]),
    h("small", about.filter(Boolean).join(" · ")),
  ];
}

/** One that came out as the case did. */
function typicalTrial({ trials, decision }) {
  const alike = trials.filter((trial) => trial.decision === decision);
  return alike.find((trial) => trial.hard) ?? alike[0] ?? trials[0];
}

function caseBody(view) {
  const { row, queue, details, before, trial, search, blind } = view;
  const sides = SIDES[INDEX.suites[row.suite].mode] ?? ["This run"];
  const earlier = !trial.other && !blind && before && typicalTrial(before);
  const beside = trial.other ?? (earlier && earlier.run);
  const differences = beside ? firstDifference(trial.run, beside) : [];
  const marks = (side, of) =>
    ({ broken: of ? brokenRules(of) : [], difference: differences[side], search, blind });
  // In the sample, neither a pair's order nor its titles may tell which run is which.
  const swapped = Boolean(trial.other && queue === "sample" && trial.swapped);
  const title = (side) => {
    const letter = trial.other && "AB"[swapped ? 1 - side : side];
    return [letter, !(blind && letter) && sides[side]].filter(Boolean).join(": ");
  };
  const own = transcript(title(0), trial.run, marks(0, trial));
  const runs = [own];
  if (trial.other) runs.push(transcript(title(1), trial.other, marks(1)));
  else if (earlier) {
    const edited = before.content !== details.content && chip("the case was edited since");
    const about = [badge(before.decision), h("small", `score ${fixed(before.score)}`), edited];
    runs.push(transcript("Baseline", earlier.run, marks(1, earlier), about));
  }
  const first = blind ? briefPane(view) : gradePane(row, details, trial, sides, own, before);
  // On a narrow screen the panes lie one below another, and can't all start at the difference.
  if (differences.length && !blind) {
    first.children[1].after(h("p.chips.narrow", "First difference:", runs.map((run) => h("button.link",
      { onclick: () => run.querySelector(".differs").scrollIntoView() }, run.ariaLabel))));
  }

  const buttons = details.trials.map((other, number) => h("button", {
    ariaPressed: String(other === trial),
    onclick: () => openCase(row, { number }),
  }, `${other.name} `, badge(other.decision)));
  return [
    !queue && buttons.length > 1 && h("div.trials.chips", buttons),
    h("div.panes", first, swapped ? runs.toReversed() : runs),
  ];
}

/** What a reviewer needs in order to label, and nothing that the gate made of the run. */
function briefPane(view) {
  return pane("", "What to look for", null,
    h("p.muted", "The grade is hidden until you give your label."),
    view.details.expected && [h("h3", "Expected"), h("pre", view.details.expected)],
    INDEX.suites[view.row.suite].criteria.map(({ id, description, bands }) =>
      h("div.result", h("b", id), h("p", description),
        Object.entries(bands).map(([band, text]) => h("small", `${band}: ${text}`)))));
}

function gradePane(row, details, trial, sides, own, before) {
  const held = trial.rules.filter((rule) => rule.status === "pass" && rule.applied);
  const idle = trial.rules.filter((rule) => rule.status === "pass" && !rule.applied);
  const score = details.score !== null && h("small", `score ${fixed(details.score)}`);
  return pane("", "Grade", score,
    h("p", details.summary),
    !details.summary.endsWith(trial.summary) && h("p", `${trial.name}: ${trial.summary}`),
    trial.error && h("div.result", h("b", `The ${trial.error.culprit} broke`),
      h("pre", trial.error.traceback || trial.error.message)),
    trial.agreement && agreement(trial.agreement),
    trial.comparisons && [h("h3", "Both orders"), trial.comparisons.map((c) => order(c, sides))],
    trial.rules.length > 0 && h("h3", "Rules"),
    brokenRules(trial).map((rule) => ruleResult(rule, own)),
    ruleList(held, `of ${trial.rules.length} hold`),
    ruleList(idle, "did not apply"),
    trial.rubrics.map((rubric) => rubricResult(rubric, trial.agreement, own)),
    details.expected && [h("h3", "Expected"), h("pre", details.expected)],
    ORIGINS[trial.origin] && h("p.muted", ORIGINS[trial.origin]),
    details.command && [h("h3", "Run it alone"), h("div.command",
      h("code", { tabIndex: 0 }, breakable(details.command)),
      h("button", { onclick: (event) => copy(event.target) }, "Copy"))],
    INDEX.compared && !before && h("p.muted", "There is no baseline transcript of this case."),
  );
}

function agreement({ gold_pass: label, judged }) {
  return h("p.chips", label !== null && ["Labelled", badge(label ? "pass" : "fail")],
    "Judged", badge(judged));
}

function order({ round, swapped, pick, reason }, sides) {
  const shown = swapped ? sides.toReversed() : sides;
  const winner = shown[["first", "second"].indexOf(pick)];
  const look = !winner ? "needs_review" : winner === sides[0] ? "pass" : "fail";
  return h("div.result.order",
    h("div.chips", h("b", `${shown[0]} first, ${shown[1].toLowerCase()} second`),
      h("small", `round ${round + 1}`)),
    h("div", badge(look, winner ? `${winner.toLowerCase()} won` : "tie"),
      winner && h("small", ` the judge picked the ${pick}`)),
    reason && h("p", reason));
}

function ruleList(rules, state) {
  return rules.length > 0 && h("details", h("summary", `${rules.length} ${state}`),
    h("ul.reasons.pass", rules.map((rule) => h("li", `${rule.name} `, h("small", rule.layer)))));
}

function ruleResult(rule, own) {
  const compared = rule.expected !== null && `expected: ${rule.expected}\nactual:   ${rule.actual}`;
  return h("div.result",
    h("div.chips", rule.status === "unknown" ? badge("needs_review", "unknown") : badge(rule.status),
      h("b", rule.name), h("small", rule.soft ? `soft, ${rule.layer}` : rule.layer),
      stepLink(own, rule.step)),
    h("pre", compared || rule.message));
}

function stepLink(own, number) {
  return number && h("button.link", { onclick: () => reveal(own, number) }, `step ${number}`);
}

function rubricResult(rubric, labels, own) {
  const facts = [`${fixed(rubric.score)}, needs ${rubric.min_score}`];
  if (rubric.samples.length > 1) facts.push(`samples ${rubric.samples.map(fixed).join(", ")}`);
  if (rubric.coverage < 1) facts.push(`real evidence for ${Math.round(100 * rubric.coverage)}%`);
  return [
    h("h3", `${rubric.name} v${rubric.version}`, h("small", facts.join("; "))),
    rubric.criteria.toSorted((a, b) => a.score - b.score).map((criterion) => {
      const { id, score, weight, layer } = criterion;
      const gold = labels && Object.hasOwn(labels.gold_bands, id) ? labels.gold_bands[id] : null;
      const about = [`band ${criterion.band}`, gold !== null && `labelled ${gold}`,
        `weight ${weight}`, layer, !criterion.judged && "scored by code"];
      const look = score === 1 ? "pass" : score === 0 ? "fail" : "needs_review";
      return h("div.result",
        h("div.chips", badge(look, fixed(score)), h("b", id), criterion.critical && chip("critical"),
          stepLink(own, criterion.step)),
        h("small", about.filter(Boolean).join(" · ")),
        h("p", criterion.explanation),
        criterion.evidence.map((evidence) => quote(evidence, own)));
    }),
  ];
}

function quote({ text, step, place, mark, supports }, own) {
  const content = [h("q", text), h("small", place)];
  if (step === null) return h("div.quote.invented", content);
  return h(supports ? "button.quote" : "button.quote.invented",
    { onclick: () => reveal(own, step, mark) }, content);
}
