// Requests to the server.

/** The server's reason for giving no answer. */
export class Refusal extends Error {
  /** @param {{error: string, key: string | null, place: string | null, reason: string}} body */
  constructor({ error, key, place, reason }) {
    super(error);
    this.key = key;
    const [, file, line] = place?.match(/^(.*?)(?::(\d+))?$/s) ?? [];
    /** @type {string | undefined} The file at fault. */
    this.file = file;
    /** @type {string | undefined} */
    this.line = line;
    /** The message without the file, the line and the key. */
    this.reason = reason;
  }
}

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} signal
 * @param {Record<string, string>} [ownHeaders]
 */
async function post(path, body, signal, ownHeaders) {
  const headers = { "Content-Type": "application/json", ...ownHeaders };
  const response = await fetch(path, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
    signal,
  });
  if (!response.ok) throw new Refusal(await response.json());
  return response;
}

/**
 * Changes keys in a scenario's text. `units` asks for some keys' values, each in a unit.
 * @param {{scenario: string, changes: Change[], units?: Record<string, string>}} body
 * @param {AbortSignal} signal
 * @returns {Promise<{scenario: string, values: Values}>}
 */
export async function edit(body, signal) {
  return (await post("page/edit", body, signal)).json();
}

/**
 * Has a chart drawn by the code that draws the reports' figures.
 * @param {Chart} chart
 * @param {AbortSignal} signal
 * @returns {Promise<Figure>}
 */
export async function draw(chart, signal) {
  return (await post("page/chart", chart, signal)).json();
}

/**
 * Runs a command. Aborting closes the connection, which stops the work on the server. So does a
 * newer request with the same `viewId`.
 * @param {string} command
 * @param {object} body
 * @param {{signal: AbortSignal, viewId: string}} asker
 * @param {(update: Update) => void | Promise<void>} onUpdate
 * @returns {Promise<Reply>}
 */
export async function ask(command, body, { signal, viewId }, onUpdate) {
  const headers = { Accept: "application/x-ndjson", "Fabricsim-View": viewId };
  const response = await post(`api/${command}`, body, signal, headers);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    signal.throwIfAborted();
    const lines = (unfinished + part.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines.map((text) => JSON.parse(text))) {
      if ("error" in line) throw new Refusal(line);
      if ("result" in line) return line;
      await onUpdate(line);
      signal.throwIfAborted();
    }
  }
  throw new TypeError("the answer was cut off");
}
