"""Runs each real framework with a mock model, and records what that model is given."""

import asyncio
import base64
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from mcpool.adapters.langchain import McpoolMiddleware
from mcpool.adapters.openai_agents import McpoolAgent
from mcpool.adapters.pydantic_ai import McpoolToolset


class Seen(NamedTuple):
    """A result as the model got it. An image is a data URL."""

    text: str
    is_error: bool = False
    images: tuple = ()


@dataclass
class Script:
    """A model that makes one of `calls` in each turn, and then says "done"."""

    calls: list
    user: str = "ann"
    thread: str | None = None
    schemas: dict = field(default_factory=dict)
    strict: dict = field(default_factory=dict)
    results: list = field(default_factory=list)

    def next_call(self, results):
        """The id, name and arguments of the next call, or None."""
        self.results, at = results, len(results)
        return (f"call-{at}", *self.calls[at]) if at < len(self.calls) else None


def openai_model(script_for, turns=20):
    def seen(output):
        if isinstance(output, str):
            return Seen(output.removeprefix("Error: "), output.startswith("Error: "))
        return Seen(output[0]["text"], False, tuple(it["image_url"] for it in output[1:]))

    def respond(request):
        script = script_for(request.input[0]["content"])
        script.schemas = {it.name: it.params_json_schema for it in request.tools}
        script.strict = {it.name: it.strict_json_schema for it in request.tools}
        outputs = [it for it in request.input if it.get("type") == "function_call_output"]
        if call := script.next_call([seen(it["output"]) for it in outputs]):
            return [function_call(call[1], json.dumps(call[2]), call_id=call[0])]
        return [assistant_message("done")]

    return ScriptedModel([ModelStep.respond(respond) for _ in range(turns)])


def pydantic_model(script_for):
    def seen(part):
        if isinstance(part.content, str):
            return Seen(part.content, part.outcome == "failed")
        text, *images = part.content
        urls = (
            f"data:{it.media_type};base64,{base64.b64encode(it.data).decode()}" for it in images
        )
        return Seen(text, False, tuple(urls))

    def next_call(messages, info):
        parts = [part for message in messages for part in message.parts]
        script = script_for(parts[0].content)
        script.schemas = {it.name: it.parameters_json_schema for it in info.function_tools}
        script.strict = {it.name: it.strict for it in info.function_tools}
        return script.next_call([seen(it) for it in parts if it.part_kind == "tool-return"])

    async def respond(messages, info):
        if call := next_call(messages, info):
            part = pydantic_ai.ToolCallPart(call[1], json.dumps(call[2]), call[0])
            return pydantic_ai.ModelResponse([part])
        return pydantic_ai.ModelResponse([pydantic_ai.TextPart("done")])

    async def stream(messages, info):
        call = next_call(messages, info)
        if call:
            yield {0: DeltaToolCall(call[1], json.dumps(call[2]), tool_call_id=call[0])}
        else:
            yield "done"

    return FunctionModel(respond, stream_function=stream)


class LangChainModel(BaseChatModel):
    script_for: Any

    @property
    def _llm_type(self):
        return "mock"

    def bind_tools(self, tools, **_):
        return self.bind(tools=[convert_to_openai_function(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=()):
        def seen(message):
            images = [it for it in message.content_blocks if it["type"] == "image"]
            urls = tuple(f"data:{it['mime_type']};base64,{it['base64']}" for it in images)
            return Seen(str(message.text), message.status == "error", urls)

        script = self.script_for(messages[0].content)
        script.schemas = {it["name"]: it["parameters"] for it in tools}
        reply = AIMessage("done")
        if call := script.next_call([seen(it) for it in messages if isinstance(it, ToolMessage)]):
            reply = AIMessage("", tool_calls=[{"id": call[0], "name": call[1], "args": call[2]}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def langchain_model(script_for):
    return LangChainModel(script_for=script_for)


class Driver:
    """One agent of a framework. `source` is an agent of a pool, or a function of the user."""

    def __init__(self, source, **options):
        self.scripts = {}
        chosen = (lambda context: source(self.user_of(context))) if callable(source) else source
        self.assistant = self.build(chosen, options)

    async def run(self, *calls, stream=False, **settings):
        script, prompt = Script(list(calls), **settings), f"prompt {len(self.scripts)}"
        self.scripts[prompt] = script
        assert await self.answer(prompt, script, stream) == "done"
        return script


class OpenAiAgents(Driver):
    def user_of(self, context):
        return context.context

    def build(self, source, options):
        provider = {"provider": options.pop("provider")} if "provider" in options else {}
        model = openai_model(self.scripts.get)
        agent = McpoolAgent(name="a", source=source, toolset_options=options, **provider)
        return agent.clone(model=model)

    async def answer(self, prompt, script, stream):
        if not stream:
            result = await agents.Runner.run(self.assistant, prompt, context=script.user)
            return result.final_output
        result = agents.Runner.run_streamed(self.assistant, prompt, context=script.user)
        assert [event async for event in result.stream_events()]
        return result.final_output


class PydanticAi(Driver):
    def user_of(self, context):
        return context.deps

    def build(self, source, options):
        toolsets = [McpoolToolset(source, **options)]
        return pydantic_ai.Agent(pydantic_model(self.scripts.get), deps_type=str, toolsets=toolsets)

    async def answer(self, prompt, script, stream):
        if not stream:
            return (await self.assistant.run(prompt, deps=script.user)).output
        async with self.assistant.run_stream(prompt, deps=script.user) as result:
            return await result.get_output()


class LangChain(Driver):
    def user_of(self, config):
        return config["configurable"]["user"]

    def build(self, source, options):
        middleware = [McpoolMiddleware(source, **options)]
        return create_agent(langchain_model(self.scripts.get), middleware=middleware)

    async def answer(self, prompt, script, stream):
        config = {"configurable": {"user": script.user, "thread_id": script.thread}}
        state = await self.last_state({"messages": prompt}, config, stream)
        return state["messages"][-1].text

    async def last_state(self, state, config, stream):
        if not stream:
            return await self.assistant.ainvoke(state, config)
        return [it async for it in self.assistant.astream(state, config, stream_mode="values")][-1]


class SyncLangChain(LangChain):
    async def last_state(self, state, config, stream):
        if not stream:
            return await asyncio.to_thread(self.assistant.invoke, state, config)
        states = self.assistant.stream(state, config, stream_mode="values")
        return (await asyncio.to_thread(list, states))[-1]


ASYNC_DRIVERS = [OpenAiAgents, PydanticAi, LangChain]
DRIVERS = [*ASYNC_DRIVERS, SyncLangChain]
