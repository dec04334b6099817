// Where two transcripts part, and in which words.

// Chinese and Japanese have no spaces, so there each character is a word.
const WORD = /\d+(?:\.\d+)+|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?!\p{sc=Han})[\p{L}\p{N}_])+|\S/gu;
const MOST_WORD_PAIRS = 4_000_000;

/** For each run, the first step of the agent's own that differs, with its changed words. */
function firstDifference(...runs) {
  const [ours, theirs] = runs.map((run) =>
    run.steps.filter((step) => step.kind === "assistant" || step.kind === "tool"));
  for (let at = 0; at < Math.max(ours.length, theirs.length); at++) {
    const steps = [ours[at], theirs[at]];
    const texts = steps.map((step) => (step ? stepText(step) : ""));
    if (texts[0] !== texts[1]) {
      return changedWords(...texts).map((ranges, side) => ({ step: steps[side], ranges }));
    }
  }
  return [];
}

function changedWords(...texts) {
  const sides = texts.map((text) => [...text.matchAll(WORD)]);
  const kept = commonWords(...sides.map((matches) => matches.map(([word]) => word)));
  return sides.map((matches, side) => {
    const ranges = [];
    matches.forEach(({ 0: word, index }, at) => {
      if (kept[side].has(at)) return;
      if (at && !kept[side].has(at - 1)) ranges.at(-1)[1] = index + word.length;
      else ranges.push([index, index + word.length, "changed"]);
    });
    return ranges;
  });
}

/** The places, in each list, of a longest common subsequence. Huge texts get only their ends. */
function commonWords(a, b) {
  const kept = [new Set(), new Set()];
  const keep = (i, j) => [kept[0].add(i), kept[1].add(j)];
  let [start, endA, endB] = [0, a.length, b.length];
  for (; start < Math.min(endA, endB) && a[start] === b[start]; start++) keep(start, start);
  while (start < Math.min(endA, endB) && a[endA - 1] === b[endB - 1]) keep(--endA, --endB);
  const [rows, columns] = [endA - start, endB - start];
  if (rows * columns > MOST_WORD_PAIRS) return kept;

  const same = (i, j) => a[start + i] === b[start + j];
  const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      longest[i][j] = same(i, j)
        ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < columns;) {
    if (same(i, j)) keep(start + i++, start + j++);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return kept;
}
