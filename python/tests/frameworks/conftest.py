import os

import pytest

import mcpool

# No framework may send traces, whatever the developer's environment says.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    LANGCHAIN_TRACING_V2="false",
    PYDANTIC_AI_NO_BANNER="1",
)


@pytest.fixture
async def pool(shop):
    async with mcpool.AsyncPool(shop.config(limits={"drain": 0.1})) as pool:
        yield pool


@pytest.fixture
def agent(pool):
    return pool.agent()
