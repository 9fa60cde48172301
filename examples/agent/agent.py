"""A LangChain agent. It reads its task from standard input, and prints its own summary."""

import sys

from doors import Doors, Tool
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

INSTRUCTIONS = (
    "Do the task with your tools. If a call is refused, follow the advice in the refusal, and do "
    "not repeat the call. End with a short summary of what you did."
)
MAX_STEPS = 40


def bind(doors: Doors, tool: Tool) -> StructuredTool:
    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.parameters,
        func=lambda **arguments: doors.call(tool.name, arguments),
    )


def main() -> None:
    doors = Doors()
    tools = [bind(doors, tool) for tool in doors.tools()]
    agent = create_agent(ChatOpenAI(model="fast"), tools, system_prompt=INSTRUCTIONS)
    task = {"role": "user", "content": sys.stdin.read()}
    print(agent.invoke({"messages": [task]}, {"recursion_limit": MAX_STEPS})["messages"][-1].text)


if __name__ == "__main__":
    main()
