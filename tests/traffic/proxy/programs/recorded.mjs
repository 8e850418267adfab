const url = process.env.HARNESS_TOOLS_URL;

async function post(path, body) {
  const response = await fetch(url + path, { method: "POST", body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

export async function recorded(name, tool) {
  if (!url) return tool;
  await post("/ready", { wrapper: name });
  return async (input) => {
    const { run, id, ...outcome } = await post("/start", { name, input });
    if (!run && "output" in outcome) return outcome.output;
    if (!run) throw Object.assign(new Error(outcome.error.message), { name: outcome.error.type });
    try {
      const output = await tool(input);
      await post("/finish", { id, output });
      return output;
    } catch (error) {
      await post("/finish", { id, error: { type: error.name, message: error.message, traceback: error.stack } });
      throw error;
    }
  };
}
