// append() takes a string as text, so nothing that a model or tool wrote becomes markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// EventSource cannot POST, and would start the review again whenever it reconnects.
async function* serverSentEvents(response) {
  if (!response.ok) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const frames = (pending + chunk.value).split("\n\n");
    pending = frames.pop();
    for (const frame of frames) yield JSON.parse(frame.slice("data: ".length));
  }
}

async function review(section) {
  const [start, stop, steps] = section.querySelectorAll(".start, .stop, ol");
  const request = new AbortController(); // the server ends the run when its request is closed
  stop.onclick = () => request.abort();
  steps.replaceChildren();
  [start.disabled, stop.disabled] = [true, false];
  try {
    const url = `/review?${new URLSearchParams({ report: start.value })}`;
    for await (const { step, findings } of serverSentEvents(await fetch(url, { method: "POST", signal: request.signal }))) {
      if (step) steps.append(element("li", step));
      if (!findings) continue;
      const rows = findings.map((row) => element("tr", ...row.map((cell) => element("td", cell))));
      document.querySelector("tbody").replaceChildren(...rows);
    }
  } catch (error) {
    const why = request.signal.aborted ? "Stopped." : `The review broke off: ${error.message}.`;
    steps.append(element("li", `${why} This review's findings were not kept.`));
  } finally {
    [start.disabled, stop.disabled] = [false, true];
  }
}

for (const section of document.querySelectorAll("section")) section.querySelector(".start").onclick = () => review(section);
