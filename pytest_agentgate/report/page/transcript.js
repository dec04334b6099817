// A pane that shows one run, step by step.

const LONG_STEP = 1500;
// Laying out megabytes of text would freeze the page.
const LONG_PIECE = 20000;
const MOST_MARKS = 500;

function pane(spec, title, beside, ...children) {
  const head = h("header.chips", h("h3", title), beside);
  return h(`section.pane${spec}`, { tabIndex: 0, ariaLabel: title }, head, children);
}

/** `marks` may hold `broken` rules, the first `difference`, a `search`, and `blind`. */
function transcript(title, run, marks, about) {
  const facts = [run.model, run.latency && `${run.latency.toFixed(2)} s`,
    run.tokens && `${whole(run.tokens)} tokens`, run.cost && `cost ${+run.cost.toPrecision(3)}`,
    run.reused && `${run.reused} reused`];
  const beside = !marks.blind && [about, h("small", facts.filter(Boolean).join(" · "))];
  return pane(".transcript", title, beside,
    run.unread.map((text) => h("p", badge("needs_review", "not read"), ` ${text}`)),
    run.steps.map((step) => stepView(step, marks)),
    marks.difference && !marks.difference.step
      && h("p.differs", badge("skipped", "first difference"), " This run ends here."),
    !run.steps.some((step) => step.output) && h("p.muted", "The agent gave no answer."));
}

function stepView(step, { broken = [], difference, search, blind }) {
  const text = stepText(step);
  const pieces = blind ? [[text, []]] : step.pieces;
  const breaks = blind ? [] : broken.filter((rule) => rule.step === step.number);
  const differs = difference?.step === step;
  const searched = search && (step.kind !== "system" || search.inPrompts);
  const found = searched ? foundRanges(text, search.pattern) : [];
  const ranges = (found.length || !differs ? found : difference.ranges).slice(0, MOST_MARKS);
  const quoted = pieces.some(([, quotes]) => quotes.length);
  const brief = step.kind !== "system" && text.length < LONG_STEP;
  const open = Boolean(brief || quoted || step.output || breaks.length || ranges.length);
  const looks = [step.kind, breaks.length && "blamed", differs && "differs"].filter(Boolean);
  return h(`details.step.${looks.join(".")}`, { open, number: step.number },
    h("summary", h("b", step.number ? `${step.number} ${step.kind}` : step.kind),
      step.agent && h("span", `by ${step.agent}`),
      step.output && badge("layer", "output"),
      step.failed && badge("needs_review", "failed"),
      step.altered && badge("layer", `altered: ${words(step.altered)}`),
      step.unseen && badge("needs_review", "result never seen"),
      breaks.map((rule) => badge("fail", `breaks ${rule.name}`)),
      differs && badge("skipped", "first difference"),
      h("span.preview", text.slice(0, 160))),
    h("div", markedPieces(pieces, ranges)));
}

/** The judge's quotes are the outer marks. `ranges` of [start, end, look] go inside them. */
function markedPieces(pieces, ranges) {
  let offset = 0;
  return pieces.map(([piece, quotes]) => {
    const parts = [];
    let done = 0;
    for (const [start, end, look] of ranges) {
      const [from, to] = [Math.max(0, start - offset), Math.min(piece.length, end - offset)];
      if (from >= to) continue;
      parts.push(abridged(piece.slice(done, from)), h(`mark.${look}`, abridged(piece.slice(from, to))));
      done = to;
    }
    parts.push(abridged(piece.slice(done)));
    offset += piece.length;
    return quotes.length ? h("mark.quoted", { quotes }, parts) : parts;
  });
}

function abridged(text) {
  if (text.length < 2 * LONG_PIECE) return breakable(text);
  const middle = text.slice(LONG_PIECE / 2, -LONG_PIECE / 2);
  const onclick = ({ target }) => target.replaceWith(printable(middle));
  const button = h("button", { onclick }, `Show ${whole(middle.length)} more characters`);
  return [text.slice(0, LONG_PIECE / 2), button, text.slice(-LONG_PIECE / 2)];
}

/** Each transcript starts at what matters most in it. */
function scrollToWhatMatters(pane) {
  const first = [".found", ".differs .changed", ".differs", ".blamed", ".quoted"]
    .map((selector) => pane.querySelector(selector)).find(Boolean);
  if (!first) return;
  const scrolls = getComputedStyle(pane).overflowY === "auto";
  if (!scrolls && first.matches(".found")) first.scrollIntoView({ block: "center" });
  else if (first.offsetTop > pane.clientHeight * 0.6) {
    pane.scrollTop = first.offsetTop - pane.clientHeight / 3;
  }
}

function reveal(pane, number, mark) {
  const step = [...pane.querySelectorAll(".step")].find((element) => element.number === number);
  if (!step) return;
  step.open = true;
  const marks = [...pane.querySelectorAll(".quoted")].filter((m) => m.quotes.includes(mark));
  const targets = marks.length ? marks : [step];
  for (const earlier of pane.querySelectorAll(".current")) earlier.classList.remove("current");
  for (const target of targets) target.classList.add("current");
  targets[0].scrollIntoView({ block: marks.length ? "center" : "nearest" });
}
