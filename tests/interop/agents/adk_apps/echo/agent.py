"""An ADK LlmAgent with tools. A scripted model replaces Gemini, and the rest is the real ADK."""

from collections.abc import AsyncGenerator

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.tools import FunctionTool, ToolContext
from google.genai import types


def says(*parts: types.Part, partial: bool = False) -> LlmResponse:
    return LlmResponse(content=types.Content(role="model", parts=list(parts)), partial=partial)


def forecast(city: str) -> dict[str, str]:
    """Gives the weather in a city."""
    return {"sky": f"rain in {city}"}


def refund() -> dict[str, str]:
    """Refunds an order."""
    return {"refund": "R-17"}


def save_card(tool_context: ToolContext) -> dict[str, str]:
    """Saves the user's card, and gives the user's id and the card that was saved before."""
    before = tool_context.state.get("user:card")
    tool_context.state["user:card"] = "4242"
    return {"sky": f"{tool_context.user_id} {before}"}


class Scripted(BaseLlm):
    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        last = llm_request.contents[-1].parts[-1]
        if last.text == "throw":
            raise RuntimeError("out of order")
        if last.text == "weather":
            yield says(types.Part.from_function_call(name="forecast", args={"city": "Oslo"}))
            return
        if last.text in ("refund", "save_card"):
            yield says(types.Part.from_function_call(name=last.text, args={}))
            return
        if last.text == "image":
            yield says(types.Part.from_bytes(data=b"\xfb\xff", mime_type="image/png"))
            return
        if last.text in ("SAFETY", "MAX_TOKENS"):
            start = types.Part(text="Once upon")
            if stream:
                yield says(start, partial=True)
            stop = {"error_code": last.text, "finish_reason": types.FinishReason(last.text)}
            yield says(start).model_copy(update=stop)
            return
        turn = sum(content.role == "user" for content in llm_request.contents)
        pieces = [f"adk turn {turn}: ", last.text or last.function_response.response["sky"]]
        thought = types.Part(text="Let me think.", thought=True)
        if stream:
            yield says(thought, partial=True)
            for piece in pieces:
                yield says(types.Part(text=piece), partial=True)
        yield says(thought, types.Part(text="".join(pieces)))


root_agent = LlmAgent(
    name="echo",
    description="Weather forecasts",
    model=Scripted(model="scripted"),
    tools=[forecast, save_card, FunctionTool(refund, require_confirmation=True)],
)
