// Every page works without this. It adds keys, copying, stepping without a page load, and live updates.

const POLL_MS = 1000;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

// Stepping

let loading = new AbortController();

const currentStep = () => new URLSearchParams(location.search).get("step") ?? one("[data-at]")?.dataset.at;

function markStep() {
  const step = currentStep();
  for (const row of all(".span[aria-current]")) {
    row.removeAttribute("aria-current");
    row.tabIndex = -1;
  }
  for (const row of all(`.span[data-step="${CSS.escape(step)}"]`)) {
    row.setAttribute("aria-current", "step");
    row.tabIndex = 0;
  }
}

// Scrolls the waterfall alone, which scrollIntoView would not.
function revealStep() {
  const [list, row] = [one("#waterfall"), one(".span[aria-current]")];
  const top = row ? row.offsetTop - list.scrollTop : 0;
  if (top < 0 || top > list.clientHeight - 60) list.scrollTop = row.offsetTop - list.clientHeight / 3;
}

async function inspect(changes) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
  markStep();
  revealStep();
  loading.abort();
  loading = new AbortController();
  try {
    const response = await fetch(`${url.pathname}/inspector${url.search}`, { signal: loading.signal });
    if (!response.ok) throw new Error(response.statusText);
    const html = await response.text();
    const focused = all("#inspector header a").indexOf(document.activeElement);
    one("#inspector").innerHTML = html;
    all("#inspector header a")[focused]?.focus();
  } catch (error) {
    if (error.name !== "AbortError") location.reload(); // which shows what is wrong
  }
}

function move(by) {
  if (one("#waterfall")) {
    const steps = [...new Set(all(".span.model").map((row) => row.dataset.step))];
    const step = steps[steps.indexOf(currentStep()) + by];
    if (step) inspect({ step });
  } else {
    const rows = all("[data-row]");
    rows[Math.max(rows.indexOf(document.activeElement) + by, 0)]?.focus();
  }
}

// Live updates

const fetched = new Map(all("[data-live]").map((part) => [part.id, part.outerHTML]));

function replaceKeepingPlace(old, fresh) {
  const scrolled = (part) => part.querySelector(".inspected") ?? part;
  const { scrollTop, clientHeight, scrollHeight } = scrolled(old);
  const follows = old.id === "waterfall" && scrollTop + clientHeight >= scrollHeight - 4;
  const folds = fresh.querySelectorAll("details");
  old.querySelectorAll("details").forEach((fold, index) => folds[index]?.toggleAttribute("open", fold.open));
  old.replaceWith(fresh);
  scrolled(fresh).scrollTop = follows ? fresh.scrollHeight : scrollTop;
}

async function refresh() {
  const url = location.href;
  const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
  if (url !== location.href) return; // the reader has stepped on, and the next poll catches up
  for (const fresh of page.querySelectorAll("[data-live]")) {
    if (fetched.get(fresh.id) === fresh.outerHTML) continue;
    fetched.set(fresh.id, fresh.outerHTML);
    replaceKeepingPlace(document.getElementById(fresh.id), fresh);
  }
}

async function watch() {
  const watched = one("[data-watch]")?.dataset;
  if (!watched) return;
  try {
    if (!document.hidden && (await (await fetch(watched.watch)).text()) !== watched.version) await refresh();
  } catch {
    // The viewer may be restarting.
  }
  setTimeout(watch, POLL_MS);
}

// Input

async function copy(button) {
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-inspect][href]");
  if (event.target.matches("[data-copy]")) copy(event.target);
  if (!link || !one("#inspector") || hasModifier(event) || event.shiftKey) return;
  event.preventDefault();
  const wanted = new URL(link.href).searchParams;
  inspect({ step: wanted.get("step"), ...(link.closest("#inspector") && { view: wanted.get("view") }) });
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.matches("textarea") && key === "Enter" && hasModifier(event)) target.form.requestSubmit();
  if (target.matches("input") && key === "Escape") target.blur();
  if (target.matches("input:not([type=checkbox]), textarea, select") || hasModifier(event)) return;
  const by = { j: 1, k: -1, ...(one("#waterfall") && { ArrowRight: 1, ArrowLeft: -1 }) }[key];
  const shortcut = one(`[data-key="${CSS.escape(key)}"]`);
  if (by) move(by);
  else if (shortcut?.matches("input")) shortcut.focus();
  else if (shortcut) inspect({ step: currentStep(), view: new URL(shortcut.href).searchParams.get("view") });
  else return;
  event.preventDefault();
});

if (one("#waterfall")) revealStep();
watch();
