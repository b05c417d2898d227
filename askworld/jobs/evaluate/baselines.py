"""The baselines, fitted on a recording's training labels."""

from askworld.agents.baselines import BASELINES
from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.errors import DataError, listed
from askworld.core.recording import Recording, check_labels
from askworld.jobs.evaluate.held_out import sample
from askworld.model import Model
from askworld.progress import progress
from askworld.registry import registry

BORROWERS = ("fan-out", "waterfall")
MAX_LABELS = 20_000
MAX_WORK = 2e9  # labels × polls², which is how the time to rank polls greedily grows


def fit_baselines(recording: Recording, model: Model, notes: list[str]) -> dict[str, Model]:
    """Fan-out and the waterfall borrow the model's integrator, so that they differ from it only in what they poll."""
    training = recording.aligned(model.catalog).training()
    data = sample(training, MAX_LABELS)
    if len(data) * len(data.catalog.polls) ** 2 > MAX_WORK:
        notes.append(f"No baselines: with {len(data.catalog.polls):,} polls they would take minutes to fit.")
        return {}
    kinds = {name: registry().agents[name] for name in BASELINES}
    unable = [name for name, kind in kinds.items() if data.catalog.takes_value.any() and not kind.answers_values]
    fitted = {}
    try:
        check_labels(data)
        for name in progress([name for name in kinds if name not in unable], "fitting baselines"):
            agent = kinds[name](**({"integrator": model.policy.integrator} if name in BORROWERS else {}))
            fitted[name] = Model(
                name, data.catalog, data.latency, agent.fit(data, 0), HeldOutEpisodes.measure([]), model.expected
            )
    except DataError as error:
        notes.append(f"No baselines: {error}.")
        return {}
    if unable:
        notes.append(f"Left out, as they know only yes/no: the baselines {listed(unable)}.")
    if len(data) < len(training):
        notes.append(f"The baselines learned from {len(data):,} of the {len(training):,} training labels.")
    return fitted
