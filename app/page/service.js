// The service's routes. Addresses are relative, so that the page works behind a proxy's prefix.

const POLL_MS = 150;
let key = "";

export class Problem extends Error {
  constructor({ code, detail, pointer }) {
    super(detail);
    Object.assign(this, { code, pointer });
  }
}

export const useKey = (given) => (key = given.trim());
export const hasKey = () => Boolean(key);

export async function send(path, { headers, ...options } = {}) {
  const authorization = key ? { Authorization: `Bearer ${key}` } : {};
  let response;
  try {
    response = await fetch(path, { ...options, headers: { ...authorization, ...headers } });
  } catch {
    throw new Problem({ code: "no_server", detail: "The service does not answer. Is it running?" });
  }
  if (response.ok) return response;
  const isOurs = response.headers.get("Content-Type") === "application/problem+json";
  const detail = `The service, or a proxy, answered ${response.status}.`;
  throw new Problem(isOurs ? await response.json() : { code: "no_server", detail });
}

export const read = async (path, options) => (await send(path, options)).json();

/** Every question is a job, which gives it progress, cancellation, and a plot of the same answer. */
export class Job {
  #path;
  #isForgotten = false;

  constructor(question, body, forms) {
    Object.assign(this, { question, body, forms });
  }

  #post(form, headers) {
    const options = { method: "POST", body: this.body };
    options.headers = { "Content-Type": "application/json", ...headers };
    return send(`v1/${this.question}?format=${form}`, options);
  }

  /** Resolves to the answer, or to null if the job was forgotten first. */
  async answer(showStatus) {
    const form = this.forms.includes("svg") ? "svg" : "json";
    let status = await (await this.#post(form, { Prefer: "respond-async" })).json();
    this.#path = `v1/jobs/${status.id}`;
    while (!this.#isForgotten && ["queued", "running"].includes(status.state)) {
      showStatus(status);
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      status = await read(this.#path).catch((problem) => {
        // A service that restarts takes its jobs up again.
        if (problem.code !== "no_server" && !this.#isForgotten) throw problem;
        return { ...status, problem: { detail: "The service does not answer. Waiting for it." } };
      });
    }
    if (!this.#isForgotten) return read(`${this.#path}/result?format=json`);
    this.forget();
    return null;
  }

  async file(form) {
    const isStored = this.question === "coverage" || !["csv", "npz"].includes(form);
    return (await (isStored ? send(`${this.#path}/result?format=${form}`) : this.#post(form))).blob();
  }

  /** Cancels it, and removes the request and its answer from the service. */
  forget() {
    this.#isForgotten = true;
    if (!this.#path) return;
    send(`${this.#path}?forget=true`, { method: "DELETE", keepalive: true }).catch(() => {});
    this.#path = undefined;
  }
}
