// News arrives without moving the reader: a page is patched in place, so scroll, focus, selection and folds stay.

const POLL_MS = 1000;

const kindOf = (node) => node.dataset?.id ?? (node.id || `${node.nodeName} ${node.classList?.[0]}`);

// Makes `old` the same as `fresh`, and keeps every node that both have.
export function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = fresh.data);
  if (old.matches("[data-keep]")) return; // such as a form whose menus may be open
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  let next = old.firstChild;
  const dropUntil = (node) => {
    for (let dropped; (dropped = next) !== node; dropped.remove()) next = next.nextSibling;
  };
  for (const child of [...fresh.childNodes]) {
    let match = next;
    while (match && kindOf(match) !== kindOf(child)) match = child.nodeType === Node.ELEMENT_NODE ? match.nextSibling : null;
    if (match) {
      dropUntil(match);
      next = match.nextSibling;
      patch(match, child);
    } else {
      old.insertBefore(child, next);
    }
  }
  dropUntil(null);
}

async function fetchText(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw Object.assign(new Error(response.statusText), { status: response.status });
  return response.text();
}

export const fetchPage = async (url, options) => new DOMParser().parseFromString(await fetchText(url, options), "text/html");

let isPressed = false; // what moves between a press and its release is not clicked
addEventListener("pointerdown", () => (isPressed = true));
for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (isPressed = false));

const rowIds = (main) => [...main.querySelectorAll(".runs tr[data-id]")].map((row) => row.dataset.id);

// Rows must not move under a reader who is using the list, so then they are offered. Returns whether they were.
function offerRows(main, fresh) {
  const [shown, latest] = [rowIds(main), rowIds(fresh)];
  const isInUse = scrollY > 0 || main.querySelector(".runs:hover, .runs:focus-within, .runs :checked");
  if (!isInUse || shown.join() === latest.join()) return false;
  const added = latest.filter((id) => !shown.includes(id)).length;
  const offer = main.querySelector("#news");
  offer.textContent = added ? `Show ${added}${added === latest.length ? " or more" : ""} new` : "Show the changes";
  offer.hidden = false;
  offer.onclick = () => patch(main, fresh);
  return true;
}

const WHY_LOST = {
  undefined: "The viewer does not answer.",
  403: "The viewer was started again. Open the link that it printed.",
  404: "This run is no longer in the home folder.",
};

// A page that gets no news says so, and no longer claims that anything is running.
function showLost(main, { status }, heard) {
  const notice = document.querySelector(".lost") ?? document.body.appendChild(document.createElement("p"));
  const text = `${WHY_LOST[status] ?? "The viewer could not read the news."} This page is as it was at ${heard.toLocaleTimeString()}.`;
  if (notice.textContent !== text) Object.assign(notice, { className: "problem lost", role: "alert", textContent: text });
  for (const figure of main.querySelectorAll(".is-unfinished .number")) {
    figure.textContent = figure.textContent.replace(/^(running|in flight)$/, "was $1");
  }
  for (const badge of main.querySelectorAll(".status:is(.running, .waiting)")) {
    Object.assign(badge, { className: "status stale", textContent: `was ${badge.textContent}` });
  }
}

// `ownAddress` gives the page as the reader has it now, unless the page names that itself in data-address.
export async function watch(ownAddress) {
  const main = document.querySelector("main");
  const address = () => main.querySelector("[data-address]")?.dataset.address ?? ownAddress();
  let version = main.dataset.version;
  let heard = new Date(); // when the page was last known to be right
  for (let pause = POLL_MS; main.dataset.watch; ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const latest = await fetchText(main.dataset.watch);
      if (latest !== version) {
        const asked = address();
        const fresh = (await fetchPage(asked)).querySelector("main");
        if (isPressed || asked !== address()) continue; // the next poll catches up
        if (!(main.querySelector("#news") && offerRows(main, fresh))) patch(main, fresh);
      }
      [version, heard] = [latest, new Date()];
      document.querySelector(".lost")?.remove();
    } catch (error) {
      showLost(main, error, heard);
      version = null; // so that the page is drawn anew once the viewer answers
    } finally {
      pause = Math.max(POLL_MS, 3 * (performance.now() - began)); // a slow page leaves the machine time for its agents
    }
  }
}
