// The request as a command or a program. A key is named, never copied.

import { pretty } from "./text.js";

const address = () => new URL(".", location).href.replace(/\/$/, "");
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(question, request, needsKey) {
  const key = needsKey ? ' -H "Authorization: Bearer $MATCHPRIOR_API_KEY"' : "";
  // The shell expands nothing in a quoted document, and no line of JSON is a bare word.
  return `curl ${quoted(`${address()}/v1/${question}`)}${key} --data-binary @- <<'REQUEST'
${pretty(request)}
REQUEST
`;
}

export function asPython(question, request) {
  const words = new Map([[true, "True"], [false, "False"], [null, "None"]]);
  return `from app.client import Client

request = ${pretty(request, (value) => words.get(value) ?? JSON.stringify(value))}
answer = Client(${JSON.stringify(address())}).${question}(request)
print(answer)
`;
}
