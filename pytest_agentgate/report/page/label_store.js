// Keeping labels. Each is put in the browser's storage first, and stays there until the viewer
// has written it to the project's file. In a report that is a file, it stays until it is downloaded.

const RETRY_MS = 2000;
const STORED = `agentgate label ${INDEX.run} `;
const labelKey = (label) => JSON.stringify([label.suite, label.case, label.subject]);
const labelStore = {
  // What the project's file holds, and what it does not hold yet.
  saved: new Map(),
  unsent: new Map(),
  file: "",
  figures: [],
  problem: null,
  onchange() {},
};
let token = null;
let syncing = false;

function labelOf(key) {
  return labelStore.unsent.get(key) ?? labelStore.saved.get(key);
}

/** Only what is `changed` gets written, since another tab may have changed the rest. */
function keepLabel(label, changed) {
  const key = labelKey(label);
  label.changed = [...new Set([...labelStore.unsent.get(key)?.changed ?? [], ...changed])];
  label.date = `${new Date().toISOString().slice(0, 19)}+00:00`;
  labelStore.unsent.set(key, label);
  remember(STORED + key, JSON.stringify(label));
  labelStore.onchange();
  if (INDEX.served) sync();
}

function forgetLabel(key) {
  labelStore.unsent.delete(key);
  remember(STORED + key, null);
}

function takeState({ file, labels, figures }) {
  const saved = new Map(labels.map((label) => [labelKey(label), label]));
  Object.assign(labelStore, { file, figures, saved });
}

/** A restarted viewer has a new token, so each failure asks for it again. */
async function ask(action, sent) {
  const answer = async (path, options) => {
    const response = await fetch(path + location.search, options).catch(() => {
      throw new Error("the viewer does not answer; start it again");
    });
    const reply = await response.json();
    if (!response.ok) throw new Error(reply.error);
    return reply;
  };
  try {
    if (!token || !sent) {
      const state = await answer("labels");
      token = state.token;
      if (!sent) return state;
    }
    const headers = { "Content-Type": "application/json", "X-Agentgate-Token": token };
    return await answer(action, { method: "POST", headers, body: JSON.stringify(sent) });
  } catch (error) {
    token = null;
    throw error;
  }
}

async function sync() {
  if (syncing) return;
  syncing = true;
  try {
    do {
      const sent = [...labelStore.unsent.values()];
      takeState(await ask("labels", sent.length ? sent : null));
      for (const label of sent) {
        if (labelStore.unsent.get(labelKey(label)) === label) forgetLabel(labelKey(label));
      }
    } while (labelStore.unsent.size);
    labelStore.problem = null;
  } catch (error) {
    labelStore.problem = error.message;
    setTimeout(sync, RETRY_MS);
  }
  syncing = false;
  labelStore.onchange();
}

async function loadLabels() {
  for (const text of recalled(STORED)) {
    const label = JSON.parse(text);
    labelStore.unsent.set(labelKey(label), label);
  }
  if (INDEX.served) return sync();
  if (INDEX.labels) takeState(INDEX.labels);
  for (const [key, label] of labelStore.unsent) {
    if (labelStore.saved.get(key)?.date >= label.date) forgetLabel(key);
  }
  labelStore.onchange();
}

function downloadLabels() {
  const lines = [...labelStore.unsent.values()].map((label) => `${JSON.stringify(label)}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  h("a", { href, download: "new-labels.jsonl" }).click();
}
