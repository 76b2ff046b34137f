"""The adapters beside what each framework has of its own."""

import uuid

import agents
import pydantic_ai
import pytest
from drivers import (
    LangChain,
    Script,
    Seen,
    SyncLangChain,
    langchain_model,
    openai_model,
    pydantic_model,
)
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

import mcpool
from mcpool.adapters.langchain import McpoolMiddleware, aload_tools, load_tools
from mcpool.adapters.openai_agents import McpoolAgent, function_tools
from mcpool.adapters.pydantic_ai import McpoolToolset

REFUND = ("shop__refund", {})


def now() -> str:
    """Tells the time."""
    return "noon"


async def test_openai_agents_pauses_for_its_own_approval(agent, shop):
    script, tools = Script([REFUND]), await function_tools(agent)
    next(it for it in tools if it.name == "shop__refund").needs_approval = True
    assistant = agents.Agent(name="a", model=openai_model(lambda _: script), tools=tools)
    paused = await agents.Runner.run(assistant, "go")
    assert shop.called() == []
    state = paused.to_state()
    state.approve(*paused.interruptions)
    await agents.Runner.run(assistant, state)
    assert script.results == [Seen("refunded")] and shop.called() == ["refund"]


async def test_openai_agents_keeps_its_own_tools_and_can_survive_an_unknown_name(agent):
    script = Script([("now", {}), ("nothing", {}), REFUND])
    model, tools = openai_model(lambda _: script), [agents.function_tool(now)]
    assistant = McpoolAgent(name="a", model=model, tools=tools, source=agent)
    config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
    await agents.Runner.run(assistant, "go", run_config=config)
    assert script.results[::2] == [Seen("noon"), Seen("refunded")]


async def test_pydantic_ai_pauses_for_its_own_approval_through_wrappers(agent, shop):
    script = Script([("my_shop__refund", {})])
    assistant = pydantic_ai.Agent(
        pydantic_model(lambda _: script),
        toolsets=[McpoolToolset(agent).prefixed("my").approval_required()],
        output_type=[str, pydantic_ai.DeferredToolRequests],
    )
    paused = await assistant.run("go")
    assert shop.called() == []
    approved = pydantic_ai.DeferredToolResults(approvals={"call-0": True})
    await assistant.run(message_history=paused.all_messages(), deferred_tool_results=approved)
    assert script.results == [Seen("refunded")] and shop.called() == ["refund"]


async def test_langchain_pauses_for_its_own_approval_and_another_agent_resumes(agent, shop):
    script, saver = Script([("now", {}), ("nothing", {}), REFUND]), InMemorySaver()

    def assistant():
        middleware = [McpoolMiddleware(agent), HumanInTheLoopMiddleware({"shop__refund": True})]
        model = langchain_model(lambda _: script)
        return create_agent(model, [tool(now)], middleware=middleware, checkpointer=saver)

    config = {"configurable": {"thread_id": "c1"}}
    assert (await assistant().ainvoke({"messages": "go"}, config))["__interrupt__"]
    assert shop.called() == []
    await assistant().ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert script.results[::2] == [Seen("noon"), Seen("refunded")] and script.results[1].is_error
    assert shop.called() == ["refund"]


@pytest.fixture
def sessions():
    return []


@pytest.fixture
async def watched(shop, sessions):
    """An agent with a server for each session. The session of each call goes to `sessions`."""

    def watch(call):
        sessions.append(call.session)
        return mcpool.Allow()

    async with mcpool.AsyncPool(shop.config({"share": "session"}), policies=[watch]) as pool:
        yield pool.agent()


@pytest.mark.parametrize("driver", [LangChain, SyncLangChain])
async def test_a_thread_id_is_a_session(driver, watched, sessions, shop):
    shared, other = driver(watched), uuid.uuid4()
    for thread in ["c1", other, "c1"]:
        await shared.run(REFUND, thread=thread)
    await driver(watched.session("c1")).run(REFUND, thread="ignored")
    first, second, *rest = (it["pid"] for it in shop.events("call"))
    assert sessions == ["c1", str(other), "c1", "c1"]
    assert first != second and rest == [first, first]


async def test_loaded_tools_run_in_a_graph_in_the_session_of_each_call(watched, sessions):
    calls = [{"id": name, "name": f"shop__{name}", "args": {}} for name in ["refund", "fail"]]
    state = {"messages": [AIMessage("", tool_calls=calls)]}
    for tools in [load_tools(watched), await aload_tools(watched)]:
        graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools))
        graph = graph.add_edge(START, "tools").compile()
        for result in [
            graph.invoke(state, {"configurable": {"thread_id": "a"}}),
            await graph.ainvoke(state, {"configurable": {"thread_id": "b"}}),
        ]:
            seen = [(it.tool_call_id, it.status, it.content) for it in result["messages"][1:]]
            assert seen == [("refund", "success", "refunded"), ("fail", "error", "out of stock")]
    assert sessions == ["a", "a", "b", "b"] * 2
    assert next(it for it in tools if it.name == "shop__refund").invoke({}) == "refunded"
