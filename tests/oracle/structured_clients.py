"""Asks a server for structured data through one client: structured_clients.py NAME BASE_URL.

It runs in a process of its own, which can reach only loopback."""

import sys
from collections.abc import Callable
from typing import Any, Literal

import pydantic

MODEL = "m"
QUESTION = "Ada Lovelace is 36 years old and lives in London. Describe her."
MESSAGES: Any = [{"role": "user", "content": QUESTION}]
SETTINGS: Any = {"temperature": 0, "max_tokens": 120}
# An environment in which the clients fetch nothing, and report to nobody.
OFFLINE = {
    "no_proxy": "*",
    "NO_PROXY": "*",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
}
OFFLINE |= {
    f"LITELLM_LOCAL_{table}": "True"
    for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS")
}


class Person(pydantic.BaseModel):
    """A person who is named in a text."""

    name: str = pydantic.Field(max_length=24)
    age: int = pydantic.Field(ge=0, le=120)
    city: Literal["London", "Paris"]


def openai_client(url: str) -> Any:
    import openai

    return openai.OpenAI(base_url=url, api_key="unused", max_retries=0)


def with_parse(url: str) -> object:
    create = openai_client(url).chat.completions.parse
    reply = create(model=MODEL, messages=MESSAGES, response_format=Person, **SETTINGS)
    return reply.choices[0].message.parsed


def with_responses(url: str) -> object:
    responses = openai_client(url).responses
    ask = {"model": MODEL, "temperature": 0, "max_output_tokens": 60}
    first = responses.create(input=QUESTION, **ask)
    assert first.output_text
    again = {"input": "Again, as JSON.", "previous_response_id": first.id}
    return responses.parse(text_format=Person, **again, **ask).output_parsed


def with_anthropic(url: str) -> object:
    import anthropic

    client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="unused", max_retries=0)
    tools: Any = [{"name": "save", "input_schema": Person.model_json_schema()}]
    ask: Any = {"model": MODEL, "tools": tools, "max_tokens": 120, "extra_body": {"temperature": 0}}
    forced: Any = {"type": "tool", "name": "save"}
    with client.messages.stream(messages=MESSAGES, tool_choice=forced, **ask) as stream:
        first = stream.get_final_message()
    call: Any = first.content[-1]
    assert first.stop_reason == "tool_use"
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Saved as number 7."}
    turns = [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    with client.messages.stream(messages=MESSAGES + turns, **ask) as stream:
        second = stream.get_final_message()
    assert second.content and second.usage.cache_read_input_tokens
    return Person.model_validate(call.input)


def with_agents(url: str) -> object:
    import agents
    import openai

    agents.set_tracing_disabled(True)
    client = openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0)
    agent = agents.Agent(
        name="reader",
        model=agents.OpenAIResponsesModel(MODEL, client),
        model_settings=agents.ModelSettings(**SETTINGS),
        output_type=Person,
    )
    return agents.Runner.run_sync(agent, QUESTION).final_output


def with_pydantic_ai(url: str) -> object:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="unused"))
    return Agent(model, output_type=Person).run_sync(QUESTION, model_settings=SETTINGS).output


def with_instructor(url: str) -> object:
    import instructor

    create = instructor.from_openai(openai_client(url)).chat.completions.create
    return create(model=MODEL, messages=MESSAGES, response_model=Person, **SETTINGS)


def with_langchain(url: str) -> object:
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=MODEL, base_url=url, api_key="unused", max_retries=0, **SETTINGS)
    return model.with_structured_output(Person).invoke(QUESTION)


def with_litellm(url: str) -> object:
    import litellm

    ask = {"api_base": url, "api_key": "unused", "messages": MESSAGES, "response_format": Person}
    reply = litellm.completion(model=f"hosted_vllm/{MODEL}", **ask, **SETTINGS)
    return Person.model_validate_json(reply.choices[0].message.content)


CLIENTS: dict[str, Callable[[str], object]] = {
    name.removeprefix("with_"): value
    for name, value in globals().items()
    if name.startswith("with_")
}


def stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"This test does not call {arguments[0]}.")


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    person = CLIENTS[sys.argv[1]](sys.argv[2])
    assert isinstance(person, Person), person
    print(person.model_dump_json())
