// One case: its grade, and its transcript beside the baseline's or the other run of its pair.

const LONG_STEP = 1500;
// Laying out megabytes of text would freeze the page.
const LONG_PIECE = 20000;
const SIDES = {
  pairwise: ["Chosen", "Rejected"],
  versus: ["Candidate", "Stored output"],
};

function states(row) {
  return [row.hard && "hard", row.excuse, row.change, row.unstable && "unstable"].filter(Boolean);
}

function caseHead(row, details) {
  const about = [row.suite, details.place, details.weight !== 1 && `weight ${details.weight}`];
  return [
    h("div.chips", h("h2", { id: "case-title" }, row.id), badge(row.decision),
      [...states(row), ...row.tags].map(chip)),
    h("small", about.filter(Boolean).join(" · ")),
  ];
}

/** Opens on a trial that came out as the case did, unless `chosen` names one. */
function caseBody(row, details, before, chosen) {
  const like = (of) => of.trials.find((t) => t.decision === of.decision && t.hard)
    ?? of.trials.find((t) => t.decision === of.decision) ?? of.trials[0];
  const trial = chosen ?? like(details);
  const sides = SIDES[INDEX.modes[row.suite]] ?? ["This run"];
  const own = transcript(sides[0], trial.run, brokenRules(trial));
  const panes = [gradePane(row, details, trial, sides, own, before), own];
  if (trial.other) panes.push(transcript(sides[1], trial.other, []));
  else if (before) panes.push(baselinePane(before, like(before), details));
  if (panes[2]) markParting(own, panes[2]);

  const buttons = details.trials.map((other, at) => h("button", {
    ariaPressed: String(other === trial),
    onclick() {
      showBody(caseBody(row, details, before, other));
      $(".trials").children[at].focus();
    },
  }, `${other.name} `, badge(other.decision)));
  return [buttons.length > 1 && h("div.trials.chips", buttons), h("div.panes", panes)];
}

function markParting(...panes) {
  const [ours, theirs] = panes.map((pane) => [...pane.querySelectorAll(".step:not(.input)")]);
  const at = [...ours, null].findIndex((step, n) => step?.said !== theirs[n]?.said);
  for (const step of [ours[at], theirs[at]]) {
    step?.querySelector(".preview").before(badge("skipped", "first difference"));
  }
}

/** Each transcript starts at what matters in it: a broken rule's step, or else a quote. */
function showBody(parts) {
  $("#case-body").replaceChildren(...parts.filter(Boolean));
  for (const pane of document.querySelectorAll(".transcript")) {
    const first = pane.querySelector(".blamed") ?? pane.querySelector("mark");
    if (first && first.offsetTop > pane.clientHeight * 0.8) {
      pane.scrollTop = first.offsetTop - pane.clientHeight / 3;
    }
  }
}

function pane(spec, title, beside, ...children) {
  const head = h("header.chips", h("h3", title), beside);
  return h(`section.pane${spec}`, { tabIndex: 0, ariaLabel: title }, head, children);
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
    details.nodeid && [h("h3", "Run it alone"), h("div.command",
      h("code", { tabIndex: 0 }, `pytest --agent-gate '${details.nodeid.replaceAll("'", "'\\''")}'`),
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
      rule.step && h("button.link", { onclick: () => reveal(own, rule.step) },
        `step ${rule.step}`)),
    h("pre", compared || rule.message));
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
        h("div.chips", badge(look, fixed(score)), h("b", id), criterion.critical && chip("critical")),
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

function reveal(pane, number, mark) {
  const step = [...pane.querySelectorAll(".step")].find((element) => element.number === number);
  if (!step) return;
  step.open = true;
  const marks = [...pane.querySelectorAll("mark")].filter((m) => m.quotes.includes(mark));
  const targets = marks.length ? marks : [step];
  for (const earlier of pane.querySelectorAll(".current")) earlier.classList.remove("current");
  for (const target of targets) target.classList.add("current");
  targets[0].scrollIntoView({ block: marks.length ? "center" : "nearest" });
}

function baselinePane(before, trial, details) {
  const edited = before.content !== details.content && chip("the case was edited since");
  const about = [badge(before.decision), h("small", `score ${fixed(before.score)}`), edited];
  return transcript("Baseline", trial.run, brokenRules(trial), about);
}

function transcript(title, run, broken, about) {
  const facts = [run.model, run.latency && `${run.latency.toFixed(2)} s`,
    run.tokens && `${whole(run.tokens)} tokens`];
  return pane(".transcript", title, [about, h("small", facts.filter(Boolean).join(" · "))],
    run.steps.map((step) => stepView(step, broken.filter((rule) => rule.step === step.number))),
    !run.steps.some((step) => step.output) && h("p.muted", "The agent gave no answer."));
}

function stepView(step, broken) {
  const text = stepText(step);
  const quoted = step.pieces.some(([, quotes]) => quotes.length);
  const brief = step.kind !== "system" && text.length < LONG_STEP;
  const open = Boolean(brief || quoted || step.output || broken.length);
  return h(`details.step.${step.kind}${broken.length ? ".blamed" : ""}`,
    { open, number: step.number, said: text },
    h("summary", h("b", step.number ? `${step.number} ${step.kind}` : step.kind),
      step.agent && h("span", `by ${step.agent}`),
      step.output && badge("layer", "output"),
      step.failed && badge("needs_review", "failed"),
      broken.map((rule) => badge("fail", `breaks ${rule.name}`)),
      h("span.preview", text.slice(0, 160))),
    h("div", step.pieces.map(([piece, quotes]) =>
      (quotes.length ? h("mark", { quotes }, piece) : abridged(piece)))));
}

function abridged(text) {
  if (text.length < 2 * LONG_PIECE) return text;
  const middle = text.slice(LONG_PIECE / 2, -LONG_PIECE / 2);
  const onclick = ({ target }) => target.replaceWith(printable(middle));
  const button = h("button", { onclick }, `Show ${whole(middle.length)} more characters`);
  return [text.slice(0, LONG_PIECE / 2), button, text.slice(-LONG_PIECE / 2)];
}
