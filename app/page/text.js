// Between a field's value and the text in its box.

const LINE = 68;
const TOKEN = /"(?:[^"\\]|\\.)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const isObject = (value) => typeof value === "object" && value !== null;
const looksLikeJson = (text) => /^\s*([{["]|(true|false|null|-?\d+(\.\d+)?([eE][-+]?\d+)?)\s*$)/.test(text);

/** Whatever fits on a line stays on one. `scalar` writes the leaves and the keys. */
export function pretty(value, scalar = JSON.stringify, indent = "") {
  if (!isObject(value)) return scalar(value);
  const inner = `${indent}  `;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const parts = Object.entries(value).map(
    ([key, item]) => (open === "{" ? `${scalar(key)}: ` : "") + pretty(item, scalar, inner),
  );
  const flat = parts.join(", ");
  const isFlat = flat.length + indent.length < LINE || (open === "[" && !value.some(isObject));
  return isFlat ? open + flat + close : `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${close}`;
}

const isBare = (value) => typeof value === "string" && !looksLikeJson(value) && !value.includes("\n");

export function toText(value, isByLine) {
  if (isByLine && Array.isArray(value)) {
    return value.map((item) => toText(item).replace(/\n\s*/g, " ")).join("\n");
  }
  return isBare(value) ? value : pretty(value);
}

const hasLines = (text, isByLine) => isByLine && !text.trimStart().startsWith("[");

/** What was typed is sent as it is, so that the service sees a repeated key or a huge number. */
export function toJson(text, isByLine) {
  if (hasLines(text, isByLine)) {
    const lines = text.split("\n").filter((line) => line.trim());
    return `[${lines.map((line) => toJson(line)).join(", ")}]`;
  }
  if (!looksLikeJson(text)) return JSON.stringify(text.trim());
  JSON.parse(text);
  return text.trim();
}

/** Returns the start and the end of the deepest part of the text that is on the path. */
export function locate(text, path, isByLine) {
  if (hasLines(text, isByLine)) {
    const line = [...text.matchAll(/^.*\S.*$/gm)][path[0]];
    return line ? locate(line[0], path.slice(1)).map((end) => line.index + end) : [0, text.length];
  }
  const tokens = looksLikeJson(text) ? [...text.matchAll(TOKEN)] : [];
  let found = [0, text.length];
  let next = 0;
  const passValue = (rest) => {
    const first = tokens[next++];
    let isDeeper = false;
    if (first[0] === "{" || first[0] === "[") {
      for (let position = 0; !"]}".includes(tokens[next][0]); position++) {
        const key = first[0] === "{" ? JSON.parse(tokens[(next += 2) - 2][0]) : `${position}`;
        isDeeper ||= key === rest?.[0];
        passValue(key === rest?.[0] ? rest.slice(1) : null);
        if (tokens[next][0] === ",") next++;
      }
      next++;
    }
    if (rest && !isDeeper) found = [first.index, tokens[next - 1].index + tokens[next - 1][0].length];
  };
  if (tokens.length) passValue(path);
  return found;
}
