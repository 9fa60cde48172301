"""The official OpenAI and Anthropic packages, changed only in their base URL and key."""

import json
import os

import anthropic
import openai

URL, KEY = os.environ["DOORWARD_URL"], os.environ["DOORWARD_API_KEY"]
oai = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY)
ant = anthropic.Anthropic(base_url=URL, api_key=KEY)

QUESTION = {"role": "user", "content": "Where is Project-Nightjar?"}
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}
# What the script's two turns come to once they are masked. The last word is held back to the end.
ARGUMENTS = {"name": "[REDACTED]", "id": 9007199254740993}
ANSWER = "[REDACTED] is a project"


def chat(streamed):
    def ask(messages):
        tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
        request = {"model": "fast", "messages": messages, "tools": tools}
        if not streamed:
            return oai.chat.completions.create(**request).choices[0].message
        with oai.chat.completions.stream(**request) as stream:
            return stream.get_final_completion().choices[0].message

    asked = ask([QUESTION])
    call = asked.tool_calls[0]
    result = {"role": "tool", "tool_call_id": call.id, "content": "found"}
    return json.loads(call.function.arguments), ask([QUESTION, asked, result]).content


def responses(streamed):
    def ask(items):
        tools = [{"type": "function", "name": "find", "parameters": SCHEMA, "strict": False}]
        request = {"model": "fast", "input": items, "tools": tools}
        if not streamed:
            return oai.responses.create(**request)
        with oai.responses.stream(**request) as stream:
            pieces = "".join(event.delta for event in stream if event.type.endswith(".delta"))
            final = stream.get_final_response()
        assert pieces == (final.output_text or final.output[0].arguments), pieces
        return final

    call = ask([QUESTION]).output[0]
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "found"}
    return json.loads(call.arguments), ask([QUESTION, call, result]).output_text


def messages(streamed):
    def ask(turns):
        tools = [{"name": "find", "input_schema": SCHEMA}]
        request = {"model": "deep", "max_tokens": 100, "messages": turns, "tools": tools}
        if not streamed:
            return ant.messages.create(**request)
        with ant.messages.stream(**request) as stream:
            return stream.get_final_message()

    call = ask([QUESTION]).content[0]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "found"}
    turns = [
        QUESTION,
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]
    return call.input, ask(turns).content[0].text


def refused(error_type, attempt):
    try:
        attempt()
    except error_type as error:
        return error
    raise AssertionError("it was not refused")


for converse in (chat, responses, messages):
    for streamed in (False, True):
        outcome = converse(streamed)
        assert outcome == (ARGUMENTS, ANSWER), (converse.__name__, streamed, outcome)

# The provider breaks off each of these after its 200.
for error_type, begin in [
    (
        openai.APIError,
        lambda: oai.chat.completions.create(model="fast", messages=[QUESTION], stream=True),
    ),
    (openai.APIError, lambda: oai.responses.create(model="fast", input="hi", stream=True)),
    (
        anthropic.APIError,
        lambda: ant.messages.create(model="deep", max_tokens=9, messages=[QUESTION], stream=True),
    ),
]:
    assert "broke off" in str(refused(error_type, lambda begin=begin: list(begin())))

assert oai.embeddings.create(model="fast", input="hi").data[0].embedding == [0.25, -0.5]
assert ant.messages.count_tokens(model="deep", messages=[QUESTION]).input_tokens == 11
assert [model.id for model in oai.models.list()] == ["fast"]
assert [model.id for model in ant.models.list()] == ["deep"]
assert (oai.models.retrieve("fast").id, ant.models.retrieve("deep").id) == ("fast", "deep")
refused(openai.NotFoundError, lambda: oai.models.retrieve("other"))
refused(anthropic.NotFoundError, lambda: ant.models.retrieve("fast"))

denial = refused(
    openai.PermissionDeniedError, lambda: oai.responses.create(model="other", input="hi")
)
assert denial.code == "model_not_granted", denial
search = [{"type": "web_search_20250305", "name": "web_search"}]
denial = refused(
    anthropic.PermissionDeniedError,
    lambda: ant.messages.create(model="deep", max_tokens=9, messages=[QUESTION], tools=search),
)
assert denial.body["error"]["code"] == "provider_tool_not_granted", denial
