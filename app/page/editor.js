// A box for each field of the request. The fields and their help come from the OpenAPI schema.

import { element, withCode } from "./dom.js";
import { Problem } from "./service.js";
import { locate, toJson, toText } from "./text.js";

const OBSERVATIONS = "/model/observations";
const USUAL = {
  prior: ["prior", "grid"],
  check: ["prior", "grid"],
  information: ["grid"],
  existence: ["prior"],
  posterior: ["prior", "data", "levels"],
  predict: ["prior", "data", "levels"],
  coverage: ["priors", "truth", "levels", "replicates"],
  export: ["prior", "target", "data", "region"],
};
const PLACEHOLDERS = {
  "/model/parameters": '{"mu": {}, "sigma": {"lower": 0}}',
  [OBSERVATIONS]: "x ~ normal(mu, sigma)",
  "/prior": "the default",
  "/priors": '{"default": null, "flat": "flat"}',
  "/data": '{"x": [1.2, 3.4, 2.2]}',
  "/grid": '{"mu": {"start": 0, "stop": 5, "num": 51}, "sigma": 1}',
  "/truth": '{"mu": [0, 1, 2], "sigma": 1}',
};
const HELP = { [OBSERVATIONS]: "One on each line.", "/prior": "A kind, such as `jeffreys`, or an object." };

export class Editor {
  #texts = new Map();
  #boxes = new Map();

  constructor(holder, schemas) {
    Object.assign(this, { holder, schemas });
  }

  load(request, question, schema) {
    Object.assign(this, { question, schema });
    const { model = {}, ...rest } = request;
    const named = (fields, prefix) => Object.entries(fields).map(([k, v]) => [`${prefix}/${k}`, v]);
    this.given = [...named(model, "/model"), ...named(rest, "")];
    this.#texts = new Map(
      this.given.map(([pointer, value]) => [this.#slot(pointer), toText(value, pointer === OBSERVATIONS)]),
    );
    this.show(question, schema);
  }

  /** Most fields carry over to another question. These mean something else there. */
  #slot(pointer) {
    const isPlace = ["/grid", "/points"].includes(pointer) && !USUAL[this.question].includes("grid");
    const isOwn = isPlace || ["/target", "/region", "/tolerance"].includes(pointer);
    return isOwn ? `${pointer} of ${this.question}` : pointer;
  }

  show(question, schema) {
    Object.assign(this, { question, schema });
    const isWorkspace = this.#texts.has("/model/histfactory");
    const ofModel = this.schemas[isWorkspace ? "WorkspaceModel" : "ModelSpec"].properties;
    const { model: _, ...others } = schema.properties;
    const fields = new Map([
      ...Object.entries(ofModel).map(([name, field]) => [`/model/${name}`, field]),
      ...Object.entries(others).map(([name, field]) => [`/${name}`, field]),
    ]);
    // A field that no question knows is shown and sent, so that it is refused and not lost.
    const requests = Object.entries(this.schemas).filter(([name]) => name.endsWith("Request"));
    const known = new Set(requests.flatMap(([, each]) => Object.keys(each.properties).map((k) => `/${k}`)));
    for (const [pointer] of this.given) {
      if (!known.has(pointer) && !fields.has(pointer)) fields.set(pointer, {});
    }
    const usual = ["model/parameters", "model/constants", "model/observations", "interest", ...USUAL[question]];
    const more = element("details", {}, element("summary", {}, "More fields"));
    this.holder.replaceChildren();
    this.#boxes.clear();
    for (const [pointer, field] of fields) {
      const isShown = usual.includes(pointer.slice(1)) || this.#texts.get(this.#slot(pointer));
      (isShown ? this.holder : more).append(this.#field(pointer, field));
    }
    this.holder.append(more);
  }

  #field(pointer, field) {
    const id = `field${this.#boxes.size}`;
    const slot = this.#slot(pointer);
    const isPlain = !["null", "{}", "[]"].includes(JSON.stringify(field.default ?? null));
    const isSupplied = this.#texts.has("/model/histfactory") && ["/interest", "/data"].includes(pointer);
    const placeholder = isSupplied ? "the workspace's" : PLACEHOLDERS[pointer] ?? (isPlain ? toText(field.default) : "");
    const value = this.#texts.get(slot) ?? "";
    const box = element("textarea", { id, value, placeholder, spellcheck: false });
    box.rows = Math.min(value.split("\n").length, 12);
    const problem = element("p", { id: `${id}-problem`, className: "problem", role: "alert", hidden: true });
    box.setAttribute("aria-describedby", problem.id);
    box.oninput = () => this.#texts.set(slot, box.value);
    this.#boxes.set(pointer, { box, problem });
    const label = element("label", { htmlFor: id }, pointer.replace(/^(\/model)?\//, ""));
    const help = element("span", { className: "hint" }, withCode(HELP[pointer] ?? field.description));
    return element("div", { className: "field" }, label, help, box, problem);
  }

  /** Returns the request as JSON text. */
  body() {
    const [model, rest] = [[], []];
    for (const [pointer, { box, problem }] of this.#boxes) {
      [problem.hidden, box.ariaInvalid] = [true, "false"];
      const member = pointer.replace(/^(\/model)?\//, "");
      if (!box.value.trim()) continue;
      try {
        const json = toJson(box.value, pointer === OBSERVATIONS);
        (pointer.startsWith("/model/") ? model : rest).push(`${JSON.stringify(member)}: ${json}`);
      } catch (error) {
        const detail = `This is not well formed JSON: ${error.message}. Text goes in double quotes.`;
        throw new Problem({ code: "invalid_json", detail, pointer });
      }
    }
    return `{${[`"model": {${model.join(", ")}}`, ...rest].join(", ")}}`;
  }

  /** Shows a problem at its field, and returns whether it has one. */
  blame({ pointer, message, code }) {
    const owner = this.#boxes.keys().find((key) => `${pointer}/`.startsWith(`${key}/`));
    if (!owner) return false;
    const { box, problem } = this.#boxes.get(owner);
    const path = pointer.slice(owner.length).split("/").slice(1);
    problem.replaceChildren(...withCode(`${path.length ? `At \`${path.join("/")}\`: ` : ""}${message}`));
    [problem.hidden, box.ariaInvalid] = [false, "true"];
    box.closest("details")?.setAttribute("open", "");
    box.focus({ preventScroll: true });
    problem.scrollIntoView({ block: "center" });
    if (code !== "invalid_json" && path.length) {
      const keys = path.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
      Promise.try(() => box.setSelectionRange(...locate(box.value, keys, owner === OBSERVATIONS)))
        .catch(() => {}); // it was edited while the job ran
    }
    return true;
  }
}
