// Searching the cases. A hit says in which trial it is, and holds the words around it.

const MARGIN = 60;

function searchPattern(text) {
  const literal = text.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+");
  return literal ? new RegExp(literal, "giu") : null;
}

function foundRanges(text, pattern) {
  const matches = pattern ? [...text.matchAll(pattern)] : [];
  return matches.map((match) => [match.index, match.index + match[0].length, "found"]);
}

function hitIn(text, pattern, place, trial) {
  if (!text || text.search(pattern) < 0) return null;
  const [match] = text.matchAll(pattern);
  const [start, end] = [match.index, match.index + match[0].length];
  const before = (start > MARGIN ? "…" : "") + text.slice(Math.max(0, start - MARGIN), start);
  const after = text.slice(end, end + MARGIN) + (end + MARGIN < text.length ? "…" : "");
  return { place, trial, before, words: match[0], after };
}

function rowMatches(row, pattern) {
  row.text ??= [row.id, row.summary, row.input, ...row.tags].join("\n");
  return row.text.search(pattern) >= 0;
}

/** System prompts are left out unless asked for: all cases share them, so all would match. */
function detailHit(details, pattern, inPrompts) {
  for (const [number, trial] of details.trials.entries()) {
    const name = details.trials.length > 1 ? `${trial.name}, ` : "";
    for (const step of [...trial.run.steps, ...(trial.other?.steps ?? [])]) {
      if (step.kind === "system" && !inPrompts) continue;
      const hit = hitIn(stepText(step), pattern, name + step.kind, number);
      if (hit) return hit;
    }
    const grade = [
      trial.error?.message,
      trial.comparisons?.map((comparison) => comparison.reason),
      brokenRules(trial).map((rule) => [rule.name, rule.message]),
      trial.rubrics.map((rubric) => rubric.criteria.map((criterion) => criterion.explanation)),
    ];
    const hit = hitIn(grade.flat(Infinity).join("\n"), pattern, `${name}grade`, number);
    if (hit) return hit;
  }
  return hitIn(details.expected, pattern, "expected");
}

/** Yields, block by block, each of `rows` whose details match, with its first hit. */
async function* deepHits(rows, pattern, inPrompts) {
  for (const [block, members] of Map.groupBy(rows, (row) => row.at[0])) {
    const lines = await unpack(block);
    yield members
      .map((row) => [row, detailHit(JSON.parse(lines[row.at[1]]), pattern, inPrompts)])
      .filter(([, hit]) => hit);
  }
}
