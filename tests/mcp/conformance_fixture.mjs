// The tools, prompts and resources that the scenarios of @modelcontextprotocol/conformance ask for by name.
import { setTimeout as sleep } from "node:timers/promises";
import { Server, text } from "./server.mjs";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const image = { type: "image", mimeType: "image/png", data: PIXEL };
const words = (value) => text(value).content[0];
const embedded = (uri, value = "This is an embedded resource content.") => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: value } });
const elicit = (properties = { name: { type: "string" } }, message = "Say something") => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const sample = { method: "sampling/createMessage", params: { messages: [{ role: "user", content: words("Say something") }], maxTokens: 100 } };
const roots = { method: "roots/list", params: {} };
const asking = (questions) => async ({ ask }) => text(`state-ok ${JSON.stringify(await ask(questions))}`);
const inSteps = (step, values) => async (call) => {
  for (const value of values) call[step](value), await sleep(50);
  return text("done");
};
const titled = ["one", "two"].map((value) => ({ const: value, title: value }));
const choice = { type: "string", enum: ["option1", "option2", "option3"] };
const changing = (list) => () => (server.announce(`notifications/${list}/list_changed`), text("changed"));
const MRTR = "test_input_required_result";

const tools = {
  test_simple_text: () => text("This is a simple text response for testing."),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: "audio", mimeType: "audio/wav", data: "UklGRiQAAABXQVZFZm10IBAAAAABAAEARKwAAIhYAQACABAAZGF0YQAAAAA=" }] }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({ content: [words("Several:"), image, embedded("test://mixed-content-resource")] }),
  test_error_handling: () => ({ ...text("This tool intentionally returns an error for testing"), isError: true }),
  test_tool_with_logging: inSteps("log", ["Tool execution started", "Tool processing data", "Tool execution completed"]),
  test_logging_tool: inSteps("log", ["A message"]),
  test_tool_with_progress: inSteps("progress", [0, 50, 100]),
  test_sampling: asking({ sample }),
  test_missing_capability: asking({ sample }),
  test_elicitation: asking({ who: elicit({ username: { type: "string" }, email: { type: "string" } }) }),
  test_streaming_elicitation: asking({ who: elicit() }),
  test_elicitation_sep1034_defaults: asking({
    defaults: elicit({
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asking({
    enums: elicit({
      untitledSingle: choice,
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { ...choice, enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: choice },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  }),
  test_trigger_tool_change: changing("tools"),
  test_trigger_prompt_change: changing("prompts"),
  [`${MRTR}_elicitation`]: asking({ user_name: elicit() }),
  [`${MRTR}_sampling`]: asking({ capital_question: sample }),
  [`${MRTR}_list_roots`]: asking({ client_roots: roots }),
  [`${MRTR}_request_state`]: asking({ confirm: elicit() }),
  [`${MRTR}_tampered_state`]: asking({ confirm: elicit() }),
  [`${MRTR}_multiple_inputs`]: asking({ who: elicit(), sample, roots }),
  [`${MRTR}_multi_round`]: async (call) => (await call.ask({ step1: elicit() }), asking({ step2: elicit() })(call)),
  [`${MRTR}_capabilities`]: (call) => asking(call.capabilities.elicitation ? { who: elicit() } : { sample })(call),
};
const messages = (...contents) => ({ messages: contents.map((content) => ({ role: "user", content })) });
const prompts = {
  test_simple_prompt: () => messages(words("This is a simple prompt for testing.")),
  test_prompt_with_arguments: ({ args }) => messages(words(`Prompt with arguments: arg1='${args.arg1}', arg2='${args.arg2}'`)),
  test_prompt_with_embedded_resource: ({ args }) => messages(embedded(args.resourceUri), words("Read it.")),
  test_prompt_with_image: () => messages(image, words("Look at it.")),
  [`${MRTR}_prompt`]: async ({ ask }) => messages(words(JSON.stringify(await ask({ context: elicit() })))),
};
const defined = (all) => Object.fromEntries(Object.entries(all).map(([name, run]) => [name, { run }]));
const mirrored = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } }, required: ["region"] };
const composed = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { $anchor: "addressDef", type: "object" } },
  properties: { address: { $ref: "#/$defs/address" } },
  allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
  if: { required: ["address"] },
  then: { required: ["phone"] },
  else: { required: ["email"] },
  additionalProperties: false,
};
const contents = {
  "test://static-text": { mimeType: "text/plain", text: "This is the content of the static text resource." },
  "test://static-binary": { mimeType: "image/png", blob: PIXEL },
  "test://watched-resource": { mimeType: "text/plain", text: "Watched" },
};

export const server = new Server({
  tools: () => ({
    ...defined(tools),
    test_custom_headers: { inputSchema: mirrored, run: () => text("done") },
    json_schema_2020_12_tool: { inputSchema: composed, run: () => text("done") },
  }),
  prompts: defined(prompts),
  resources: Object.keys(contents),
  templates: ["test://template/{id}/data"],
  read: (uri) => contents[uri] ?? (uri.startsWith("test://template/") && { mimeType: "application/json", text: JSON.stringify({ id: uri.split("/")[3] }) }),
});
