"""How a server is set up."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from askworld.core.errors import ConfigError
from askworld.core.query import Budget

TOKEN_VARIABLE = "ASKWORLD_TOKEN"


@dataclass(frozen=True)
class Settings:
    """Where to listen, whom to let in, how many queries to run at once, and their default budget."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str = field(default="", repr=False)
    max_queries: int = 256
    budget: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        Budget.of(**self.budget)
        if not (self.token or _is_loopback(self.host)):
            raise ConfigError(f"anyone who can reach {self.host!r} could spend your money; set {TOKEN_VARIABLE} first")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
