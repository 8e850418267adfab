// Moving from step to step of a trace without a page load.

import { fetchPage, patch } from "./live.js";

let waterfall, inspector;
const rows = (selector = "") => [...waterfall.querySelectorAll(`.span[data-step]${selector}`)];
const currentRow = () => rows(".model[aria-current]")[0];
let loading = new AbortController();

export let isTrace;

// A page that was opened at no step in particular stays at the one that it showed first.
export function address() {
  const url = new URL(location);
  if (isTrace && !url.searchParams.get("step") && currentRow()) url.searchParams.set("step", currentRow().dataset.step);
  return url.href;
}

// These scroll one pane alone, which scrollIntoView would not.
function reveal(row) {
  const top = row ? row.offsetTop - waterfall.scrollTop : 0;
  if (top < 0 || top > waterfall.clientHeight - 60) waterfall.scrollTop = row.offsetTop - waterfall.clientHeight / 3;
}

function revealCall(otherwise) {
  const call = inspector.querySelector(".message[aria-current]") ?? otherwise;
  if (call) call.closest(".inspected").scrollTop = call.offsetTop - 12;
}

// `at` is the address of a step or a tool call. Returns whether the trace has it.
export function goTo(at, view = new URL(location).searchParams.get("view")) {
  const row = rows().find((each) => each.dataset.span === at);
  if (!row) return false;
  for (const each of rows()) {
    const isCurrent = each.dataset.step === row.dataset.step;
    each.ariaCurrent = isCurrent ? "step" : null;
    each.tabIndex = isCurrent ? 0 : -1;
  }
  document.querySelector("#wrong-step")?.remove();
  document.querySelector("#go-to input").ariaInvalid = null;
  reveal(row);
  if (!inspector.contains(document.activeElement)) row.focus({ preventScroll: true });
  const url = new URL(location);
  url.searchParams.set("step", at);
  if (view) url.searchParams.set("view", view);
  else url.searchParams.delete("view");
  history.replaceState(null, "", url);
  inspect(url);
  return true;
}

async function inspect(url) {
  loading.abort();
  loading = new AbortController();
  try {
    const page = await fetchPage(`${url.pathname}/inspector${url.search}`, { signal: loading.signal });
    const hadFocus = inspector.contains(document.activeElement);
    patch(inspector, page.querySelector("#inspector"));
    if (hadFocus && !inspector.contains(document.activeElement)) inspector.querySelector(".inspected").focus();
    revealCall();
  } catch (error) {
    if (error.name !== "AbortError") location.reload(); // which shows what is wrong
  }
}

export function move(by) {
  const steps = [...new Set(rows(".model").map((row) => row.dataset.step))];
  goTo(steps[steps.indexOf(currentRow()?.dataset.step) + by]);
}

// Returns whether the link leads to a place in this trace.
export function follow(link) {
  const wanted = new URL(link.href);
  if (link.matches("[data-view]")) return goTo(currentRow().dataset.step, link.dataset.view);
  return wanted.pathname === location.pathname && goTo(wanted.searchParams.get("step"));
}

// For a page that has just been loaded or replaced.
export function start() {
  loading.abort();
  [waterfall, inspector] = ["#waterfall", "#inspector"].map((selector) => document.querySelector(selector));
  isTrace = Boolean(waterfall);
  if (!isTrace) return;
  reveal(currentRow());
  const isAtFinding = !new URL(location).searchParams.get("step");
  revealCall(isAtFinding && inspector.querySelector(".message.tool:is(.failed, .doubtful)"));
}
