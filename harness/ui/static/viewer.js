// Every page works without script. It adds keys, copying, stepping without a page load, and live updates.

import { watch } from "./live.js";
import "./review.js";
import * as trace from "./trace.js";

const one = (selector) => document.querySelector(selector);
const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

let place; // what the reader last clicked, focused or was led to

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// From the reader's place if that is in view, and else to the first row that is.
function moveInList(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const boxes = rows.map((row) => row.closest(".turn, tr"));
  const at = rows.includes(place) ? rows.indexOf(place) : boxes.findIndex((box) => box.contains(place));
  rows[at >= 0 && isInView(boxes[at]) ? at + by : Math.max(boxes.findIndex(isInView), 0)]?.focus();
}

function start() {
  trace.start();
  place = one(".transcript [aria-current], :target");
  place?.scrollIntoView();
}

// An element names its key in data-key. A field gets the focus, and anything else a click.
function press(element) {
  if (element.matches("input:not([type=radio])")) element.focus();
  else element.click();
}

async function copy(button) {
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.matches("textarea") && key === "Enter" && hasModifier(event)) target.form.requestSubmit();
  if (target.matches("input") && key === "Escape") target.blur();
  if (target.matches("input:not([type=checkbox], [type=radio]), textarea, select") || hasModifier(event)) return;
  const arrows = trace.isTrace && !target.matches("input") && { ArrowRight: 1, ArrowLeft: -1 };
  const by = { j: 1, k: -1, ...arrows }[key];
  const shortcut = one(`[data-key="${CSS.escape(key)}"]`);
  if (by) (trace.isTrace ? trace.move : moveInList)(by);
  else if (shortcut) press(shortcut);
  else return;
  event.preventDefault();
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest("a[data-inspect][href]");
  if (target.matches("[data-copy]")) copy(target);
  if (link && trace.isTrace && !hasModifier(event) && !event.shiftKey && trace.follow(link)) event.preventDefault();
});

for (const type of ["pointerdown", "focusin"]) {
  document.addEventListener(type, ({ target }) => target.closest?.(".turn, tr") && (place = target));
}
addEventListener("hashchange", () => (place = one(":target")));

document.addEventListener("change", ({ target }) => target.matches("[data-submit]") && target.form.submit());

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.id !== "go-to" || !trace.isTrace) return;
  event.preventDefault();
  if (trace.goTo(form.step.value.trim())) return form.reset();
  form.step.setCustomValidity("This run has no such step.");
  form.step.reportValidity();
  form.step.addEventListener("input", () => form.step.setCustomValidity(""), { once: true });
});

// After Back, a browser would show what was typed last beside the result of what was sent before.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.querySelectorAll("form[autocomplete=off]:not(#review)")) form.reset();
});

addEventListener("pagereplaced", start);
start();
watch(trace.address);
