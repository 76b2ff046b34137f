import pytest

import mcpool


@pytest.fixture
async def pool(shop):
    async with mcpool.AsyncPool(shop.config(limits={"drain": 0.1})) as pool:
        yield pool


@pytest.fixture
def agent(pool):
    return pool.agent()
