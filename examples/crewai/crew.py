"""A CrewAI crew whose tool Doorward governs. Give it a model's name to use a real one."""

import sys
from typing import Any

import doorward
from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

REQUEST = "Refund order A-1001, as far as you are allowed to."


def issue_refund(order: str, amount: int) -> str:
    """Refunds an amount of an order."""
    return f"Refunded {amount} of {order} to account ACME-20270102."


class ScriptedModel(BaseLLM):
    """Asks for too much and then for less, and prints what it is told each time."""

    turn: int = 0

    def call(self, messages: Any, *_: Any, **__: Any) -> str:
        if self.turn:
            told = [it["content"] for it in messages if it["role"] == "assistant"][-1]
            print(told.rpartition("Observation: ")[2].splitlines()[0])
        self.turn += 1
        if self.turn > 2:
            return "Final Answer: I refunded 400. The rest needs finance."
        amount = 4000 if self.turn == 1 else 400
        return f'Action: issue_refund\nAction Input: {{"order": "A-1001", "amount": {amount}}}'


with doorward.run("helpdesk", prompt=REQUEST) as run:
    # `run.tool` holds on to the run, whichever thread CrewAI calls the tool in.
    governed = tool(run.tool(refuse_as_text=True)(issue_refund))
    agent = Agent(
        role="Helpdesk",
        goal="Settle refunds",
        backstory="You work in customer support.",
        tools=[governed],
        llm=sys.argv[1] if len(sys.argv) > 1 else ScriptedModel(model="scripted"),
    )
    task = Task(description=REQUEST, expected_output="What was refunded.", agent=agent)
    # A cached result would be used again without a check.
    print(Crew(agents=[agent], tasks=[task], cache=False).kickoff())
