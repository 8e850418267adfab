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

async function review(button) {
  const steps = button.nextElementSibling;
  steps.replaceChildren();
  button.disabled = true;
  try {
    const response = await fetch(`/review?${new URLSearchParams({ report: button.value })}`, { method: "POST" });
    for await (const { step, findings } of serverSentEvents(response)) {
      steps.append(element("li", step));
      const rows = findings.map((row) => element("tr", ...row.map((cell) => element("td", cell))));
      document.querySelector("tbody").replaceChildren(...rows);
    }
  } catch (error) {
    steps.append(element("li", `The review broke off: ${error.message}`));
  } finally {
    button.disabled = false;
  }
}

for (const button of document.querySelectorAll("button")) button.onclick = () => review(button);
