"""Gives an agent's tools to an agent framework.

The modules are `openai_agents`, `pydantic_ai` and `langchain`. Each imports only its own framework.
"""
