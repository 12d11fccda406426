// Renders the OpenAPI document, with a form that sends each request.

import { sendRequest } from "../api.js";
import { createElement, createField, createLink, createNote, createTag, loadInto } from "../dom.js";

const API_PREFIX = "/api/v1";
const MAX_RESPONSE_LENGTH = 20_000;
const MAX_SCHEMA_DEPTH = 4;

/** Return a compact outline of a JSON schema, such as {"shots": [{"shot": "integer"}]}. */
function outlineSchema(schema, specification, depth = 0) {
  const outline = (child, increment = 0) => outlineSchema(child, specification, depth + increment);
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return depth >= MAX_SCHEMA_DEPTH ? name : outline(specification.components.schemas[name]);
  }
  if (schema.anyOf) {
    const options = schema.anyOf.map((option) => outline(option));
    if (options.every((option) => typeof option === "string")) return options.join(" | ");
    return options.filter((option) => option !== "null").length === 1
      ? options[0]
      : { "any of": options };
  }
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.properties) {
    return Object.fromEntries(
      Object.entries(schema.properties).map(([name, child]) => [name, outline(child, 1)]),
    );
  }
  if (schema.items) return [outline(schema.items)];
  if (schema.additionalProperties instanceof Object)
    return { "<name>": outline(schema.additionalProperties, 1) };
  return schema.type ?? "any";
}

function createSchemaOutline(title, content, specification) {
  const schema = Object.values(content ?? {})[0]?.schema;
  const text = schema && JSON.stringify(outlineSchema(schema, specification), null, 2);
  return (
    text && createElement("details", createElement("summary", title), createElement("pre", text))
  );
}

async function sendForm(path, method, operation, form) {
  const values = new FormData(form);
  const queryNames = (operation.parameters ?? [])
    .filter((parameter) => parameter.in === "query")
    .map(({ name }) => name);
  const options = {
    method,
    query: Object.fromEntries(queryNames.map((name) => [name, values.get(name)])),
  };
  if (values.has("file")) options.body = values;
  if (values.has("JSON body")) options.json = JSON.parse(values.get("JSON body"));
  const filledPath = path.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(values.get(name)));
  const response = await sendRequest(filledPath.slice(API_PREFIX.length), options);
  const text = JSON.stringify(await response.json(), null, 2);
  return createElement(
    "pre",
    text.length > MAX_RESPONSE_LENGTH ? `${text.slice(0, MAX_RESPONSE_LENGTH)}\n… truncated` : text,
  );
}

function createOperation(path, method, operation, specification) {
  const createParameterField = ({ name, required, schema, description }) => {
    const type = outlineSchema(schema, specification);
    const placeholder = schema.default == null ? `${type}` : `${schema.default}`;
    return createField(
      required ? `${name} *` : name,
      createElement("input", { name, required, placeholder, title: description ?? "" }),
    );
  };
  const bodyContent = operation.requestBody?.content ?? {};
  const output = createElement("div");
  const onsubmit = (event) => {
    event.preventDefault();
    loadInto(output, () => sendForm(path, method, operation, event.target));
  };
  const describedParameters = (operation.parameters ?? []).filter(({ description }) => description);
  return createElement(
    "details.card.operation",
    createElement(
      "summary",
      createTag(method === "GET" ? "read" : "warning", method),
      " ",
      createElement("code", path),
      " ",
      createElement("span.note", operation.summary),
    ),
    createElement(
      "div.stack",
      createNote(operation.description),
      describedParameters.map(({ name, description }) => createNote(`\`${name}\`: ${description}`)),
      createSchemaOutline("Request body", bodyContent, specification),
      Object.entries(operation.responses).map(([status, response]) =>
        createSchemaOutline(`${status}: ${response.description}`, response.content, specification),
      ),
      createElement(
        "form.controls",
        { onsubmit },
        operation.parameters?.map(createParameterField),
        bodyContent["multipart/form-data"] &&
          createField(
            "file *",
            createElement("input", { type: "file", name: "file", required: true }),
          ),
        bodyContent["application/json"] &&
          createField(
            "JSON body",
            createElement("textarea", { name: "JSON body", value: "{}", rows: 3 }),
          ),
        createElement("button.primary", "Send"),
      ),
      output,
    ),
  );
}

export async function renderApiPage() {
  const specification = await (await fetch("openapi.json")).json();
  const operations = Object.entries(specification.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      path,
      method: method.toUpperCase(),
      operation,
    })),
  );
  const groups = Map.groupBy(operations, ({ operation }) => operation.tags[0]);
  return [
    createElement(
      "div.page-header",
      createElement("h1", specification.info.title),
      createLink("openapi.json", "openapi.json"),
    ),
    createNote(specification.info.description),
    [...groups].map(([tag, members]) => [
      createElement("h2", tag),
      createElement(
        "div.stack",
        members.map(({ path, method, operation }) =>
          createOperation(path, method, operation, specification),
        ),
      ),
    ]),
  ];
}
