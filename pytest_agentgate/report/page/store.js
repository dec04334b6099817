// The cases. Their details lie in deflated blocks after this script, and are unpacked on demand.

const INDEX = JSON.parse($("#index").textContent);
const keyOf = (suite, id) => JSON.stringify([suite, id]);
const ROWS = new Map(INDEX.cases.map((row) => [keyOf(row.suite, row.id), row]));
const BLOCKS = new Promise((resolve) => {
  addEventListener("DOMContentLoaded", () => resolve(document.querySelectorAll("template")));
});

async function unpack(number) {
  const packed = atob((await BLOCKS)[number].content.textContent);
  const bytes = new Uint8Array(packed.length);
  for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).text()).split("\n");
}

async function detailsAt([block, line]) {
  return JSON.parse((await unpack(block))[line]);
}

const stepText = (step) => step.pieces.map(([text]) => text).join("");
const brokenRules = (trial) => trial.rules.filter((rule) => rule.status !== "pass");

function rowText(row) {
  return (row.text ??= [row.id, row.summary, row.input, ...row.tags].join("\n").toLowerCase());
}

function detailText(details) {
  const trials = details.trials.map((trial) => [
    trial.run.steps.map(stepText),
    trial.other?.steps.map(stepText),
    trial.error?.message,
    trial.comparisons?.map((comparison) => comparison.reason),
    brokenRules(trial).map((rule) => [rule.name, rule.message]),
    trial.rubrics.map((rubric) => rubric.criteria.map((criterion) => criterion.explanation)),
  ]);
  return [details.expected, trials].flat(Infinity).join("\n").toLowerCase();
}

/** Yields, block by block, those of `rows` whose details hold `needle`. */
async function* deepMatches(rows, needle) {
  for (const [block, members] of Map.groupBy(rows, (row) => row.at[0])) {
    const lines = await unpack(block);
    yield members.filter((row) => detailText(JSON.parse(lines[row.at[1]])).includes(needle));
  }
}
