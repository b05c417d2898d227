"""Saving and loading, written once for the built-in agents."""

from dataclasses import dataclass, fields
from typing import ClassVar

from askworld.core.agent import Agent
from askworld.core.arrays import State
from askworld.core.catalog import Catalog
from askworld.core.observation import Observer
from askworld.core.policy import Policy
from askworld.integrators import load_integrator

# The fields that have a `state()` of their own, and what loads each.
LOADERS = {"integrator": load_integrator, "observer": Observer.load}


@dataclass(eq=False)
class DataclassPolicy(Policy):
    """A policy whose fields are its state. Their names are keys in the model file, so they cannot change."""

    def state(self) -> State:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value.state() if name in LOADERS else value for name, value in values.items()}


class BuiltinAgent(Agent):
    """An agent whose policies are of one `DataclassPolicy` class."""

    policy_class: ClassVar[type[DataclassPolicy]]

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Policy:
        loaded = {name: load(state[name], catalog) for name, load in LOADERS.items() if name in state}
        return cls.policy_class(**(state | loaded))
