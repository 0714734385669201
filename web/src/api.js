// Requests to the server.

/** The server's reason for giving no answer. */
export class Refusal extends Error {
  /** @param {{error: string, key?: string | null}} body */
  constructor({ error, key }) {
    super(error);
    this.key = key ?? null;
  }
}

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} signal
 */
async function post(path, body, signal) {
  const headers = { "Content-Type": "application/json", Accept: "application/x-ndjson" };
  const response = await fetch(path, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
    signal,
  });
  if (!response.ok) throw new Refusal(await response.json());
  return response;
}

/** @returns {Promise<Start>} */
export async function start() {
  return (await fetch("page/start")).json();
}

/**
 * Changes keys in a scenario's text.
 * @param {string} scenario
 * @param {Change[]} changes
 * @param {AbortSignal} signal
 * @returns {Promise<{scenario: string, values: Values}>}
 */
export async function edit(scenario, changes, signal) {
  return (await post("page/edit", { scenario, changes }, signal)).json();
}

/**
 * Runs a command. Aborting closes the connection, which stops the work on the server.
 * @param {string} command
 * @param {object} body
 * @param {AbortSignal} signal
 * @param {(share: number) => void} onProgress
 * @returns {Promise<Reply>}
 */
export async function ask(command, body, signal, onProgress) {
  const response = await post(`api/${command}`, body, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    signal.throwIfAborted();
    const lines = (unfinished + part.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const news of lines.map((line) => JSON.parse(line))) {
      if ("error" in news) throw new Refusal(news);
      if ("result" in news) return news;
      onProgress(news.progress);
    }
  }
  throw new TypeError("the answer was cut off");
}
