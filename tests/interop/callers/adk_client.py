"""Holds chats through ADK's `RemoteA2aAgent`, and prints what the user sees of each turn as JSON.

It takes one argument: {"url", "key", "chats"}. Each chat is a list of turns, in its own session.
A turn is a text, or the response to the function call that ADK makes of an agent's question.
"""

import asyncio
import json
import sys
from typing import Any

import httpx
from google.adk.agents.remote_a2a_agent import AGENT_CARD_WELL_KNOWN_PATH, RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from google.genai import types
from logs import warnings


async def hold_chat(runner: InMemoryRunner, chat: list[str | dict[str, str]]) -> list[Any]:
    session = await runner.session_service.create_session(app_name="app", user_id="u")
    turns, calls = [], []
    for said in chat:
        if isinstance(said, str):
            part = types.Part(text=said)
        else:
            response = types.FunctionResponse(id=calls[-1].id, name=calls[-1].name, response=said)
            part = types.Part(function_response=response)
        message = types.Content(role="user", parts=[part])
        turn = {"texts": [], "calls": [], "errors": []}
        async for event in runner.run_async(
            user_id="u", session_id=session.id, new_message=message
        ):
            parts = (event.content and event.content.parts) or []
            # A partial event is a preview, which ADK replaces and does not keep in the session.
            if not event.partial:
                turn["texts"] += [part.text for part in parts if part.text and not part.thought]
            turn["errors"] += filter(None, [event.error_message])
            turn["task"] = (event.custom_metadata or {}).get("a2a:task_id")
            turn["calls"] += [call.args for call in event.get_function_calls()]
            calls += event.get_function_calls()
        turns.append(turn)
    return turns


async def main(url: str, key: str, chats: list[list[Any]]) -> dict[str, Any]:
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}) as http:
        agent = RemoteA2aAgent("router", url + AGENT_CARD_WELL_KNOWN_PATH, httpx_client=http)
        runner = InMemoryRunner(agent, app_name="app")
        return {"chats": [await hold_chat(runner, chat) for chat in chats], "warnings": warnings}


print(json.dumps(asyncio.run(main(**json.loads(sys.argv[1])))))
