"""Skills as MCP prompts."""

from mcp import types

from dmx.mcp.tools import sendable
from dmx.project.skills import Skill


def describe(skill: Skill) -> types.Prompt:
    arguments = [
        types.PromptArgument(name=each.name, description=each.description or None, required=each.required)
        for each in skill.arguments
    ]
    return types.Prompt(name=skill.name, description=skill.description or None, arguments=arguments)


def reply(text: str) -> types.GetPromptResult:
    return types.GetPromptResult(
        messages=[types.PromptMessage(role="user", content=types.TextContent(text=sendable(text)))]
    )
