"""`mmab agents`."""

import inspect
from typing import Annotated, Any

from typer import Argument

from mmab_env.cli import options
from mmab_env.cli.display import print_json, print_table, print_to_stderr
from mmab_env.support.validation import InputError

LIST_TITLE = "Set a parameter as name:key=value. `mmab agents NAME` describes one agent."


def list_agents(
    name: Annotated[str | None, Argument(help="Describe this agent in full.", show_default=False)] = None,
    as_json: options.Json = False,
) -> None:
    """List the installed agents with their prior knowledge and parameters."""
    agents = [_describe_agent(options.parse_agent(name))] if name else _describe_installed_agents()
    if as_json:
        print_json(agents)
        return
    rows = [
        (agent["name"], agent["role"], agent["feedback"], ", ".join(agent["knows"]), " ".join(agent["parameters"]))
        for agent in agents
    ]
    print_table(name or LIST_TITLE, ("agent", "role", "feedback", "knows", "parameters"), rows)
    if name:
        print(f"\n{agents[0]['description']}")
        if parameters := agents[0]["parameters"]:
            print("\nDefaults:", ", ".join(f"{key}={value}" for key, value in parameters.items()))


def _describe_installed_agents() -> list[dict[str, Any]]:
    from mmab_env import agent_names

    descriptions = []
    for name in agent_names():
        try:
            descriptions.append(_describe_agent(name))
        except InputError as error:
            print_to_stderr(f"Skipped: {error}")
    return descriptions


def _describe_agent(name: str) -> dict[str, Any]:
    from mmab_env.agents.agent_spec import AgentSpec
    from mmab_env.agents.prior_knowledge import PRIOR_KNOWLEDGE

    spec = AgentSpec(name)
    values = {
        key: spec.parameters.get(key, parameter.default)
        for key, parameter in spec.tunable.items()
        if key not in PRIOR_KNOWLEDGE
    }
    return {
        "name": name,
        "role": spec.role,
        "feedback": spec.feedback,
        "knows": ["K", *spec.knows],
        "parameters": {
            key: value if isinstance(value, int | float | str | None) else repr(value) for key, value in values.items()
        },
        "description": inspect.getdoc(spec.factory) or "",
    }
