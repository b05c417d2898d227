"""Driving episodes with the real clock and real resources."""

from askworld.runtime.account import SpendAccount
from askworld.runtime.client import ResourceClient, open_clients
from askworld.runtime.engine import Engine
from askworld.runtime.outcome import Outcome, checked
from askworld.runtime.pending_poll import poll_once
from askworld.runtime.runner import Runner

__all__ = ["Engine", "Outcome", "ResourceClient", "Runner", "SpendAccount", "checked", "open_clients", "poll_once"]
