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

const words = (name) => name.replaceAll("_", " ");
const badge = (look, text = words(look)) => h(`span.badge.${look}`, text);
const chip = (text) => text && h("span.chip", text);
const fixed = (score) => (score === null ? "–" : score.toFixed(2));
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

$("#theme").onclick = () => {
  const root = document.documentElement.dataset;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.theme = (root.theme ?? preferred) === "dark" ? "light" : "dark";
};
