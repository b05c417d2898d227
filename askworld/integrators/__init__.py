"""Integrators map the responses so far to the belief: P(yes), or the probability of the leading candidate."""

import pkgutil

from askworld.core.arrays import State
from askworld.core.catalog import Catalog
from askworld.core.errors import ModelError, unknown
from askworld.core.policy import Integrator

KINDS = {
    "mixed": "askworld.integrators.mixed:MixedIntegrator",
    "network": "askworld.integrators.network:NetworkIntegrator",
    "svm": "askworld.integrators.svm:SvmIntegrator",
    "svm-ladder": "askworld.integrators.svm:SvmLadder",
    "trees": "askworld.integrators.trees:TreeIntegrator",
    "vote": "askworld.integrators.vote:VoteIntegrator",
}


def load_integrator(state: State, catalog: Catalog) -> Integrator:
    """Rebuild a built-in integrator, as an agent's `load` needs to.

    Args:
        state: What the integrator's `state()` returned. Its "kind" names the class.
        catalog: The model's catalog, as given to `Agent.load`.

    Returns:
        The integrator, whose `belief(episode)` gives the belief for each query.

    Raises:
        ModelError: If the kind is unknown.
    """
    if state["kind"] not in KINDS:
        raise ModelError(unknown("integrator", str(state["kind"]), KINDS))
    integrator: Integrator = pkgutil.resolve_name(KINDS[state["kind"]]).load(state)
    return integrator
