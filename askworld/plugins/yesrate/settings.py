"""The choices of a fit, and the limits of a knowledge base."""

from dataclasses import dataclass

from askworld.core.errors import ModelError

NETWORKS = ("lowrank", "ml", "av", "iav")
ENCODINGS = ("raw", "maj", "prob")
PRESETS = ("small", "paper")

MIN_VOTED_PAIRS = 2
MAX_ENTITIES = 10_000_000
MAX_ATTRIBUTES = 2_000
MAX_VOTERS = 10_000_000
MAX_PAIRS = 1_000_000_000
MAX_ROWS = 50_000_000
MAX_COUNT = 1_000_000_000
MAX_NAME = 1_000
# Longer text is stored whole, but a fit reads only this many characters of it.
TEXT_READ = 4_000
# Entities are read, scored and written in blocks of about this many pairs.
BLOCK_PAIRS = 250_000


@dataclass(frozen=True)
class FitSettings:
    """Which network to train. `encoding` and `preset` shape the paper's networks."""

    network: str = "lowrank"
    encoding: str = "raw"
    preset: str = "small"
    zero_alien_votes: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in ("network", NETWORKS), ("encoding", ENCODINGS), ("preset", PRESETS):
            if (value := getattr(self, name)) not in choices:
                raise ModelError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if self.network not in ("av", "iav") and (self.encoding != "raw" or self.zero_alien_votes):
            raise ModelError("only the av and iav networks can encode or zero their alien votes")
        if self.network == "lowrank" and self.preset != "small":
            raise ModelError("only the ml, av and iav networks have the paper's sizes")
        if not 0 <= self.seed < 2**32:
            raise ModelError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}")
