// An answer's main figures, with their errors, and what else its reader must know.

import { element, table, withCode } from "./dom.js";
import { pretty } from "./text.js";

const MOST_ROWS = 300;
const line = (...parts) => element("p", {}, ...parts);
const heading = (text) => element("h2", {}, text);
const percent = (share) => `${Number((100 * share).toPrecision(10))}%`;
const figure = (value, digits = 5) => (value === null ? "none" : `${Number(value.toPrecision(digits))}`);
const error = (value) => (value === null ? "unknown" : value.toExponential(0));
const at = (array, index) => index.reduce((part, k) => part[k], array);

/** Every digit that the spread calls for, however far the value is from zero. */
function limit(value, spread) {
  const extra = Math.ceil(Math.log10(Math.abs(value) / spread));
  return figure(value, Math.min(4 + (extra > 1 ? extra : 1), 17));
}

function limits(answer) {
  const subjects = answer.interest ?? `the next ${answer.observation}`;
  const parts = [subjects].flat().flatMap((subject, k) => {
    const own = (holder, field) => (Array.isArray(subjects) ? holder[field][k] : holder[field]);
    const shown = (value) => limit(value, own(answer, "spread"));
    const others = Object.entries({ "plug-in": answer.plug_in, ...answer.sensitivity })
      .filter(([, other]) => other?.quantiles);
    const rows = answer.levels.map((level, row) => [
      percent(level),
      level === 0.5 ? "median" : level > 0.5 ? `${percent(level)} upper limit` : `${percent(1 - level)} lower limit`,
      shown(own(answer, "quantiles")[row]),
      error(own(answer, "quantile_errors")[row]),
      ...others.map(([, other]) => shown(own(other, "quantiles")[row])),
    ]);
    return [
      heading(`Limits for ${subject}`),
      table(["level", "meaning", "quantile", "numerical error", ...others.map(([label]) => label)], rows),
      line(`${percent(answer.confidence)} two-sided interval: ${own(answer, "interval").map(shown).join(" to ")}`),
    ];
  });
  return [...parts, element("p", { className: "hint" }, `Found by ${answer.diagnostics.method}.`)];
}

function coverage(answer) {
  const [axes, labels] = [Object.entries(answer.axes), Object.keys(answer.coverage)];
  const kind = answer.method === "exact" ? "numerical_error" : "standard_error";
  const places = axes.reduce(
    (found, [, values]) => found.flatMap((index) => values.map((_, k) => [...index, k])),
    [[]],
  );
  const cell = (prefix, label, index) => {
    const [value, doubt] = ["coverage", kind].map((name) => at(answer[prefix + name][label], index));
    const failures = Object.hasOwn(answer.failures, label) && answer.failures[label];
    const [low, high] = failures ? at(failures[`${prefix}coverage_range`], index) : [0, 0];
    const range = high - low >= 5e-5 ? ` [${low.toFixed(4)} to ${high.toFixed(4)}]` : "";
    return `${value.toFixed(4)} ± ${doubt.toFixed(4)}${range}`;
  };
  const rows = places.flatMap((index) => {
    const truth = axes.map(([, values], k) => figure(values[index[k]]));
    const row = (name, prefix, own) => [...truth, name, ...labels.map((label) => cell(prefix, label, own))];
    return [
      ...answer.levels.map((level, k) => row(percent(level), "", [...index, k])),
      row(`${percent(answer.confidence)} interval`, "interval_", index),
    ];
  });
  const omitted = rows.length > MOST_ROWS ? ` These are the first ${MOST_ROWS} rows. The CSV has all.` : "";
  return [
    heading("The chance that the truth lies at or below each quantile"),
    line(`A lower limit covers with 1 minus that. Each data set: ${answer.design.join("; ")}.`),
    table([...axes.map(([name]) => name), "level", ...labels], rows.slice(0, MOST_ROWS)),
    element("p", { className: "hint" }, `After ± is the ${kind.replace("_", " ")}.${omitted}`),
  ];
}

function values(answer) {
  const name = ["log_prior", "residual", "relative_information", "information"].find((k) => k in answer);
  const known = [answer[name] ?? []].flat(Infinity).filter((value) => value !== null);
  const [low, high] = [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b), known[0]));
  const index = answer.orthogonality_index;
  return [
    known.length > 0 && line(
      element("code", {}, name),
      ` runs from ${figure(low)} to ${figure(high)}, with an estimated error of at most `,
      `${answer.error_estimate.toExponential(1)}.`,
    ),
    index !== undefined && line(`The orthogonality index is ${pretty(index, (value) => figure(value))}.`),
  ];
}

function existence({ verdict, summary, evidence }) {
  const sized = (value) => value?.toExponential(1) ?? "";
  const rows = evidence.tests.map((test) => [test.field, test.finding, sized(test.defect), sized(test.noise_floor)]);
  return [heading(`Verdict: ${verdict}`), line(withCode(summary)), table(["field", "finding", "defect", "noise floor"], rows)];
}

function code({ files, form, error_estimate }) {
  return [
    line(`The prior is exported as a ${form}, with a checked error of ${error_estimate.toExponential(1)}.`),
    ...Object.values(files).map((text) => element("pre", { tabIndex: 0 }, text)),
  ];
}

function failures(answer) {
  return Object.entries(answer.failures ?? {}).flatMap(([name, failure]) =>
    failure.causes
      ? Object.values(failure.causes).map(
          ({ count, detail }) => `No limits under ${name} for ${count} data set(s). ${detail}`,
        )
      : `No value at ${failure.count} point(s). ${failure.detail} ${failure.remedy}`,
  );
}

export function describe(question, answer) {
  const main = { posterior: limits, predict: limits, coverage, existence, export: code }[question] ?? values;
  const echo = answer.prior ?? answer.priors;
  return [
    ...[...failures(answer), ...answer.warnings].map((text) => element("p", { className: "warning" }, withCode(text))),
    ...main(answer),
    echo && element("details", {}, element("summary", {}, "The prior as it was resolved"), element("pre", {}, pretty(echo))),
  ].filter(Boolean);
}
