// The OpenAPI document, as a page that needs nothing from the network.

import { byId, element, table, withCode } from "./dom.js";
import { read } from "./service.js";
import { pretty } from "./text.js";

const joined = (parts, between) => parts.flatMap((part, k) => (k ? [between, part] : [part])).flat();

function typeOf(schema = {}) {
  const name = schema.$ref?.split("/").pop();
  if (name) return [element("a", { href: `#${name}` }, name)];
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return joined(choices.filter(({ type }) => type !== "null").map(typeOf), " or ");
  const values = "const" in schema ? [schema.const] : schema.enum;
  if (values) return joined(values.map((value) => element("code", {}, JSON.stringify(value))), ", ");
  if (schema.type === "array") return ["list of ", ...typeOf(schema.items)];
  const entries = schema.additionalProperties;
  return typeof entries === "object" ? ["names to ", ...typeOf(entries)] : [[schema.type ?? "anything"].flat().join(" or ")];
}

function fields(rows) {
  const cells = rows.map(({ name, schema, required, description = schema.description }) => [
    element("code", {}, name),
    typeOf(schema),
    required ? "required" : element("code", {}, schema.default == null ? "" : pretty(schema.default)),
    withCode(description),
  ]);
  return rows.length > 0 && table(["field", "type", "default", "meaning"], cells);
}

function route(path, method, { summary, description, parameters = [], requestBody, responses }) {
  const body = requestBody?.content["application/json"];
  const outcomes = Object.entries(responses).map(([status, { description, content = {} }]) => [
    status,
    description,
    joined(Object.entries(content).map(([type, { schema }]) => (schema ? typeOf(schema) : type)), ", "),
  ]);
  return [
    element("h3", {}, `${method.toUpperCase()} ${path}`),
    element("p", {}, withCode(description ?? summary), body && [" It takes a ", ...typeOf(body.schema), "."]),
    element(
      "details",
      {},
      element("summary", {}, "Parameters, responses and examples"),
      fields(parameters.map((parameter) => ({ ...parameter, name: `${parameter.name} (${parameter.in})` }))),
      table(["status", "meaning", "content"], outcomes),
      Object.values(body?.examples ?? {}).flatMap(({ summary, value }) => [element("p", {}, summary), element("pre", {}, pretty(value))]),
    ),
  ];
}

function type(name, schema) {
  const rows = Object.entries(schema.properties ?? {}).map(([field, own]) => ({
    name: field,
    schema: own,
    required: schema.required?.includes(field),
  }));
  return [element("h3", { id: name }, name), element("p", {}, withCode(schema.description)), fields(rows) || element("p", {}, typeOf(schema))];
}

const { paths, components } = await read("openapi.json");
byId("reference").append(
  element("h2", {}, "Routes"),
  ...Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).flatMap(([method, each]) => route(path, method, each))),
  element("h2", {}, "Types"),
  ...Object.entries(components.schemas).toSorted(([a], [b]) => a.localeCompare(b)).flatMap(([name, schema]) => type(name, schema)),
);
document.getElementById(location.hash.slice(1))?.scrollIntoView();
