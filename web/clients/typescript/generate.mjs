// Writes src/generated from the OpenAPI document, each time that the package is packed.

import { mkdir, readFile, writeFile } from "node:fs/promises";

import openapiTS, { astToString } from "openapi-typescript";

const JSON_TYPE = "application/json";
const NOTICE = "// Made from the OpenAPI document by generate.mjs.\n\n";

const document = JSON.parse(await readFile(new URL("../../api/openapi.json", import.meta.url), "utf8"));
const folder = new URL("src/generated/", import.meta.url);

/** Its source, or nothing for a route that streams or redirects. */
function method(verb, route, operation) {
  const [status, answer] = Object.entries(operation.responses)[0];
  const body = operation.requestBody;
  if ((status !== "204" && !answer.content?.[JSON_TYPE]) || (body && !body.content[JSON_TYPE])) return "";
  const own = `operations["${operation.operationId}"]`;
  const [names, query] = ["path", "query"].map((place) => (operation.parameters ?? []).filter((it) => it.in === place));
  const options = [query.length > 0 && `${own}["parameters"]["query"]`, verb !== "get" && "Once"].filter(Boolean);
  const parameters = [
    ...names.map(({ name }) => `${name}: ${own}["parameters"]["path"]["${name}"]`),
    body && `body: ${own}["requestBody"]["content"]["${JSON_TYPE}"]`,
    options.length > 0 && `options: ${options.join(" & ")} = {}`,
  ];
  const result = status === "204" ? "void" : `${own}["responses"][${status}]["content"]["${JSON_TYPE}"]`;
  const passed = [`{ ${names.map(({ name }) => name)} }`, options.length > 0 ? "options" : "{}", body && "body"];
  const about = [operation.summary, operation.description].filter(Boolean).join(" ").replace(/\s+/g, " ");
  const name = operation.operationId.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return `
  /** ${about.replaceAll("*/", "*\\/")} */
  ${name}(${parameters.filter(Boolean).join(", ")}): Promise<${result}> {
    return this.#transport.call("${verb.toUpperCase()}", "${route}", ${passed.filter(Boolean).join(", ")});
  }
`;
}

const methods = Object.entries(document.paths).flatMap(([route, operations]) =>
  Object.entries(operations).map(([verb, operation]) => method(verb, route, operation)),
);
const operations = `import type { Once, Transport } from "../transport.js";
import type { operations } from "./models.js";

/** One method for each route that takes and gives JSON. Each is sent again safely while the grid is away. */
export class Operations {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }
${methods.join("")}}
`;
const options = {
  rootTypes: true,
  rootTypesNoSchemaPrefix: true,
  defaultNonNullable: false,
  emptyObjectsUnknown: true,
};
await mkdir(folder, { recursive: true });
await writeFile(new URL("models.ts", folder), NOTICE + astToString(await openapiTS(document, options)));
await writeFile(new URL("operations.ts", folder), NOTICE + operations);
