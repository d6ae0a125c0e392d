"""The ADK agent behind ADK's own A2A wrapper."""

import uvicorn
from adk_apps.echo.agent import root_agent
from google.adk.a2a.utils.agent_to_a2a import to_a2a

# The card advertises localhost:8000, regardless of the port that it is served on.
uvicorn.run(to_a2a(root_agent), host="127.0.0.1", port=0)
