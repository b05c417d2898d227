"""The yes-rate knowledge base: crowd votes in, high-precision facts out.

After Kobren et al., "Constructing High Precision Knowledge Bases with Subjective and Factual Attributes" (2019).
"""

from .beliefs import Belief
from .calls import PairCall
from .history import Import
from .importing import ImportCounts
from .kb import YesRateKB
from .suggestions import SuggestedVote
from .voters import Voter

__all__ = ["Belief", "Import", "ImportCounts", "PairCall", "SuggestedVote", "Voter", "YesRateKB"]
