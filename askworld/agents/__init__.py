"""The built-in agents, offered through the same hook as anyone else's."""

from askworld.registry import hookimpl


@hookimpl
def askworld_agents() -> dict[str, str]:
    return {
        "voi": "askworld.agents.voi:ValueOfInformation",
        "value-iteration": "askworld.agents.value_iteration:ValueIteration",
        "pql": "askworld.agents.pql:Pql",
        "pql-rich": "askworld.agents.pql:RichPql",
        "ppo": "askworld.agents.sb3:Ppo",
        "dqn": "askworld.agents.sb3:Dqn",
        "random": "askworld.agents.baselines.random_order:Random",
        "random-plus": "askworld.agents.baselines.random_order:RandomPlus",
        "single-greedy": "askworld.agents.baselines.greedy:SingleGreedy",
        "multiple-greedy": "askworld.agents.baselines.greedy:MultipleGreedy",
        "greedy-miser": "askworld.agents.baselines.miser:GreedyMiser",
        "fan-out": "askworld.agents.baselines.fan_out:FanOut",
        "waterfall": "askworld.agents.baselines.fan_out:Waterfall",
        "cascade": "askworld.agents.baselines.cascade:Cascade",
    }
