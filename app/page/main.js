// Wires the editor to the service, and the answer to the page.

import { byId, download, element, withCode } from "./dom.js";
import { Editor } from "./editor.js";
import { describe } from "./results.js";
import { hasKey, Job, Problem, read, useKey } from "./service.js";
import { asCurl, asPython } from "./snippets.js";

const FIRST_EXAMPLE = "lhc-limit";
const FORMS = { "image/svg+xml": "svg", "image/png": "png", "text/csv": "csv", "application/json": "json", "application/octet-stream": "npz" };
const questions = new Map();
let editor, examples, job;

const say = (text) => (byId("status").textContent = text);

function report(problem) {
  byId("problem").replaceChildren(...withCode(problem.message));
  byId("problem").hidden = Boolean(editor?.blame(problem));
  say(`There is no answer${problem.code ? ` (${problem.code})` : ""}.${byId("problem").hidden ? " The field at fault is marked." : ""}`);
}

const reporting = (action) => (event) => {
  event?.preventDefault();
  byId("problem").hidden = byId("snippet").hidden = true;
  return Promise.try(action).catch(report);
};

function setRunning(isRunning) {
  byId("progress").hidden = byId("cancel").hidden = !isRunning;
  byId("progress").removeAttribute("value");
  byId("result").ariaBusy = isRunning;
}

function discard() {
  job?.forget();
  job = undefined;
  setRunning(false);
  for (const { src } of byId("result").querySelectorAll("img")) URL.revokeObjectURL(src);
  byId("result").replaceChildren();
  byId("result").className = "";
}

function showStatus({ state, progress, problem }) {
  if (progress > 0) byId("progress").value = progress;
  const solving = progress > 0 ? `${Math.floor(100 * progress)}% done.` : "Solving. A new model takes some seconds to compile.";
  say(problem?.detail ?? (state === "queued" ? "Waiting for a worker." : solving));
}

async function run() {
  discard();
  const [own, begun] = [new Job(editor.question, editor.body(), questions.get(editor.question).forms), Date.now()];
  job = own;
  setRunning(true);
  try {
    const answer = await own.answer(showStatus);
    const plot = answer && own.forms.includes("svg") && (await plotOf(own));
    if (job !== own) return;
    byId("result").replaceChildren(downloads(own, answer), plot || "", ...describe(own.question, answer));
    say(`Answered in ${((Date.now() - begun) / 1000).toFixed(1)} s.`);
    byId("status").scrollIntoView({ block: "nearest" });
  } catch (problem) {
    if (job === own) throw problem;
  } finally {
    if (job === own) setRunning(false);
  }
}

/** As an image, an SVG can run no script. */
function plotOf(own) {
  return own.file("svg").then(
    (blob) => element("img", { src: URL.createObjectURL(blob), alt: `A plot of the ${own.question} answer` }),
    (problem) => element("p", { className: "hint" }, withCode(problem.message)),
  );
}

function downloads(own, answer) {
  const button = (text, save) => element("button", { type: "button", onclick: reporting(save) }, text);
  return element(
    "div",
    { className: "bar" },
    element("span", { className: "hint" }, "Download"),
    Object.entries(answer.files ?? {}).map(([name, text]) => button(name, () => download(name, new Blob([text])))),
    own.forms.map((form) => button(form.toUpperCase(), async () => download(`${own.question}.${form}`, await own.file(form)))),
  );
}

function markStale() {
  if (!job) return;
  byId("result").className = "stale";
  if (byId("progress").hidden) say("The request has changed since this answer. Press Run.");
}

function choose(question, request) {
  const { schema, summary, radio } = questions.get(question);
  radio.checked = true;
  byId("summary").textContent = summary;
  if (!request) return editor.show(question, schema);
  discard();
  editor.load(request, question, schema);
  say("Edit the request if you like, and press Run.");
}

async function openFile() {
  const [file] = byId("file").files;
  const document = await file.text().then(JSON.parse).catch(() => null);
  byId("file").value = byId("example").value = "";
  if (!document?.model && !document?.channels) {
    throw new Problem({ code: "invalid_json", detail: `${file.name} is no JSON request, and no pyhf workspace.` });
  }
  const request = document.channels ? { model: { histfactory: document } } : document;
  const fits = ({ schema }) =>
    Object.keys(request).every((name) => name in schema.properties) && schema.required.every((name) => name in request);
  const question = document.channels ? "posterior" : questions.keys().find((name) => fits(questions.get(name)));
  choose(question ?? editor.question, request);
  say(`Opened ${file.name}. Press Run.`);
}

async function copy(write) {
  const text = write(editor.question, JSON.parse(editor.body()), hasKey());
  Object.assign(byId("snippet"), { textContent: text, hidden: false });
  // A page that came over plain HTTP from another machine has no clipboard.
  const isCopied = await Promise.try(() => navigator.clipboard.writeText(text)).then(() => true, () => false);
  say(isCopied ? "Copied." : "Copy it from here.");
}

async function start() {
  const [{ paths, components }, known] = await Promise.all([read("openapi.json"), read("v1/examples")]);
  [examples, editor] = [known, new Editor(byId("fields"), components.schemas)];
  for (const { operationId: name, summary, requestBody, responses } of Object.values(paths).flatMap((path) => path.post ?? [])) {
    const schema = components.schemas[requestBody.content["application/json"].schema.$ref.split("/").pop()];
    const types = Object.keys(responses[200].content).map((type) => type.split(";")[0]);
    const forms = Object.keys(FORMS).filter((type) => types.includes(type)).map((type) => FORMS[type]);
    const radio = element("input", { type: "radio", name: "question", onchange: () => choose(name) });
    questions.set(name, { schema, summary, forms, radio });
    byId("questions").append(element("label", {}, radio, name));
    const own = Object.entries(examples).filter(([, example]) => example.question === name);
    byId("example").append(element("optgroup", { label: name }, own.map(([key, example]) => new Option(example.summary, key))));
  }
  byId("example").value = FIRST_EXAMPLE;
  chooseExample();
  [byId("workbench").hidden, byId("key-form").hidden] = [false, true];
}

function chooseExample() {
  const { question, request } = examples[byId("example").value];
  choose(question, request);
}

function askForKey(problem) {
  byId("key-form").hidden = false;
  const isFirstTime = problem.code === "unauthorized" && !hasKey();
  byId("key-problem").textContent = isFirstTime ? "" : problem.code === "unauthorized" ? "That key was refused." : problem.message;
}

byId("request").onsubmit = reporting(run);
byId("request").oninput = markStale;
byId("request").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("request").requestSubmit();
};
byId("cancel").onclick = () => {
  discard();
  say("Cancelled.");
};
byId("example").onchange = reporting(chooseExample);
byId("open").onclick = () => byId("file").click();
byId("file").onchange = reporting(openFile);
byId("copy-curl").onclick = reporting(() => copy(asCurl));
byId("copy-python").onclick = reporting(() => copy(asPython));
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  start().catch(askForKey);
};
addEventListener("pagehide", discard);
start().catch(askForKey);
