// The cases. Their details lie in deflated blocks after this script, and are unpacked on demand.

const INDEX = JSON.parse($("#index").textContent);
const keyOf = (suite, id) => JSON.stringify([suite, id]);
const ROWS = new Map(INDEX.cases.map((row) => [keyOf(row.suite, row.id), row]));
const BLOCKS = document.getElementsByTagName("template");

/** The page may still be arriving. A block is whole once anything follows it. */
async function arrived(number) {
  while (!BLOCKS[number]?.nextSibling) {
    if (document.readyState !== "loading") {
      Object.assign($("#notice"), { hidden: false, textContent: "This page is cut short; reload it." });
      throw new Error(`block ${number} is missing`);
    }
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  return BLOCKS[number].content.textContent;
}

async function unpack(number) {
  const packed = atob(await arrived(number));
  const bytes = new Uint8Array(packed.length);
  for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).text()).split("\n");
}

let lastUnpacked = {};

async function detailsAt([block, line]) {
  if (lastUnpacked.block !== block) lastUnpacked = { block, lines: unpack(block) };
  return JSON.parse((await lastUnpacked.lines)[line]);
}

const stepText = (step) => step.pieces.map(([text]) => text).join("");
const brokenRules = (trial) => trial.rules.filter((rule) => rule.status !== "pass");
