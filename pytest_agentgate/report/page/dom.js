"use strict";
// Building the page. Whatever came from a run goes in as a text node, never as markup.

const $ = (selector) => document.querySelector(selector);
// Control characters, and those that reorder the text around them.
const UNPRINTABLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function printable(text) {
  return text.replace(UNPRINTABLE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** h("a.chip", {href: "#"}, "text", child, [more]); empty and false children are left out. */
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string") element.append(printable(child));
    else if (child instanceof Node) element.append(child);
    else if (child) Object.assign(element, child);
  }
  return element;
}

/** JSON and test ids have no spaces. They may wrap between their parts, and not within a word. */
function breakable(text) {
  const parts = text.split(/(?<=,|::|\/)(?=\S)(?!\d)|(?=\[)/);
  return parts.length > 2000 ? text : parts.flatMap((part, at) => (at ? [h("wbr"), part] : part));
}

const words = (name) => name.replaceAll("_", " ");
const badge = (look, text = words(look)) => h(`span.badge.${look}`, text);
const chip = (text) => text && h("span.chip", text);
const fixed = (score) => score?.toFixed(2) ?? "–";
const whole = (count) => count.toLocaleString("en");

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// A browser may refuse storage, as in a sandboxed frame. Then nothing outlives the page.
function remember(name, text) {
  try {
    if (text === null) localStorage.removeItem(name);
    else localStorage.setItem(name, text);
  } catch {}
}

function recalled(prefix) {
  try {
    const names = Object.keys(localStorage).filter((name) => name.startsWith(prefix));
    return names.map((name) => localStorage.getItem(name));
  } catch {
    return [];
  }
}

const THEME = "agentgate theme";
for (const theme of recalled(THEME)) document.documentElement.dataset.theme = theme;
$("#theme").onclick = () => {
  const root = document.documentElement.dataset;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.theme = (root.theme ?? preferred) === "dark" ? "light" : "dark";
  remember(THEME, root.theme);
};
