// The OpenAPI description, as a page.
import { byId, element } from "./dom.js";

const api = await (await fetch("openapi.json")).json();
const resolve = (schema) => api.components.schemas[schema.$ref?.split("/").pop()] ?? schema;

function typeOf(schema) {
  const { anyOf, enum: choices, type, contentEncoding, minimum, maximum } = resolve(schema);
  if (anyOf) return [...new Set(anyOf.filter((one) => one.type !== "null").map(typeOf))].join(" | ");
  if (choices) return choices.join(" | ");
  return contentEncoding ?? (maximum < 1e9 ? `${minimum} to ${maximum}` : type);
}

function field([name, schema], required = []) {
  const note = required.includes(name) ? "required" : schema.default && `default ${schema.default}`;
  return element("div", { className: "parameter" },
    element("code", {}, name),
    element("div", {}, schema.description,
      element("div", { className: "soft" }, [typeOf(schema), note].filter(Boolean).join(" · "))));
}

for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, { description, requestBody }] of Object.entries(methods)) {
    const body = resolve(requestBody?.content["application/json"].schema ?? {});
    byId("routes").append(element("section", { className: "card" },
      element("h2", {}, element("b", {}, method.toUpperCase()), " ", path),
      element("p", {}, description),
      ...Object.entries(body.properties ?? {}).map((entry) => field(entry, body.required))));
  }
}
