"""The yes-rate knowledge base: crowd votes in, high-precision facts out.

After Kobren et al., "Constructing High Precision Knowledge Bases with Subjective and Factual Attributes" (2019).
"""

from .beliefs import Belief
from .calls import PairCall, SuggestedVote
from .kb import YesRateKB

__all__ = ["Belief", "PairCall", "SuggestedVote", "YesRateKB"]
