// The review form. It keeps drafts, and brings the next run in without a page load, during which keys would be lost.

const form = () => document.querySelector("#review");
const draftKey = () => `draft ${form().dataset.subject}`;
const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.altKey);

let shownPath = location.pathname;
let typedAhead = null; // while a request is under way, the keys for the page that it will bring

// "Next" goes through the list that the reader came from, and the form names that list.
function rememberList() {
  const from = new URL(document.referrer || "about:blank");
  const path = from.origin === location.origin ? from.pathname : "";
  from.searchParams.delete("page");
  if (path === "/") sessionStorage.list = from.search;
  else if (!/^\/(runs|conversations)\//.test(path)) sessionStorage.list = "";
}

function restore() {
  if (!form()) return;
  const [link, list] = [form().querySelector(".queue"), sessionStorage.list ?? ""];
  const filters = [...new URLSearchParams(list)].filter(([name, value]) => value && name !== "whole");
  const words = filters.map((pair) => pair.join(": ")).join(", ");
  if (list) link.search = list;
  if (words) link.textContent = link.title = `in ${words}`;
  const draft = JSON.parse(sessionStorage[draftKey()] ?? "{}");
  for (const [name, value] of Object.entries(draft)) form()[name].value = value;
}

function keepDraft() {
  sessionStorage[draftKey()] = JSON.stringify({ verdict: form().verdict.value, comment: form().comment.value });
}

function type(field, text) {
  field.setRangeText(text, field.selectionStart, field.selectionEnd, "end");
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

// What is typed after a verdict is the comment, unless it is g or b alone, or before letters that make no word with it.
const STRAY_KEY = /^(?:[gb]$|[gb](?=[A-Z][a-z ])|b(?!tw)(?=[bcdfgjkmnpqstvwxz])|g(?=[bcdfgjkqstvwxz]))/;

function takeStrayKey() {
  const { comment, verdict } = form();
  const [key] = comment.value.match(STRAY_KEY) ?? [];
  if (key) comment.value = comment.value.slice(1);
  return [...verdict].find((each) => each.dataset.key === key);
}

// The reader may have meant the comment's first letter as a correction, so say that it was not taken as one.
function showHint() {
  const { comment, verdict } = form();
  const other = [...verdict].find((each) => !each.checked && each.dataset.key === comment.value[0]);
  const text = other && `This is still ${verdict.value}. For ${other.value}, press Esc and then ${other.dataset.key}.`;
  Object.assign(form().querySelector(".hint"), { textContent: text, hidden: !other });
}

// A key that a script sends again reaches our handlers, but the browser does not type it.
function pressAgain({ key }) {
  const field = document.activeElement;
  const again = new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true });
  if (!field.dispatchEvent(again) || !field.matches("input:not([type=radio])")) return;
  if (key === "Enter") field.form.requestSubmit(field.form.querySelector("button"));
  else if (key === "Backspace") document.execCommand("delete");
  else if (key.length === 1) type(field, key);
}

async function send(button) {
  const fields = new URLSearchParams(new FormData(form(), button));
  const isSkip = button.formMethod === "get";
  const query = new URLSearchParams({ whole: fields.get("whole"), list: sessionStorage.list ?? "" });
  const [action, options] = isSkip ? [button.formAction] : [form().action, { method: "POST", body: fields }];
  let response = await fetch(`${action}?${query}`, options);
  if (response.ok && !isSkip) sessionStorage.removeItem(draftKey());
  if (response.ok && !isSkip && button.name !== "next") response = await fetch(location); // at the reader's own step and tab
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

function show(page, url) {
  const [main, fresh] = [document, page].map((each) => each.querySelector("main"));
  delete main.dataset.watch;
  Object.assign(main.dataset, fresh.dataset);
  main.replaceChildren(...fresh.childNodes);
  document.title = page.title;
  restore();
  if (url.pathname + url.search !== location.pathname + location.search) {
    history.pushState(null, "", url);
    scrollTo(0, 0);
  }
  shownPath = location.pathname;
  main.querySelector("[autofocus]")?.focus();
  dispatchEvent(new Event("pagereplaced"));
}

function complain(text) {
  Object.assign(form().querySelector(".mistake"), { textContent: text, hidden: false });
}

async function submit(button) {
  const keys = (typedAhead = []);
  form().ariaBusy = "true";
  const { response, page } = await send(button).catch(() => ({}));
  typedAhead = form().ariaBusy = null;
  // After a failure the keys are dropped, since they were meant for another run.
  if (!response) return complain("The viewer does not answer. What you typed is kept here.");
  if (!response.ok) return complain((page.querySelector("[role=alert] p") ?? page.body).textContent);
  show(page, new URL(response.url));
  keys.forEach(pressAgain);
}

if (form()) {
  rememberList();
  restore();
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    rememberList();
    restore();
  });
  addEventListener("popstate", () => location.pathname === shownPath || location.reload());

  const onKey = (event) => {
    if (!isPlain(event)) return;
    if (typedAhead && (event.key.length === 1 || ["Enter", "Backspace", "Escape"].includes(event.key))) {
      if (!event.repeat) typedAhead.push(event);
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener("keydown", onKey, { capture: true });

  addEventListener("click", ({ target }) => {
    if (!target.matches("#review [type=radio]")) return;
    const { comment } = form();
    if (comment.value.length === 1) takeStrayKey();
    comment.focus();
    comment.selectionStart = comment.value.length;
  });

  addEventListener("input", ({ target }) => {
    if (target.form?.id !== "review") return;
    const corrected = [2, 3].includes(form().comment.value.length) && takeStrayKey();
    if (corrected) corrected.checked = true;
    keepDraft();
    showHint();
  });

  addEventListener("submit", (event) => {
    if (event.target !== form()) return;
    event.preventDefault();
    if (typedAhead) return;
    if (form().comment.value.length === 1) takeStrayKey()?.click();
    submit(event.submitter);
  });
}
