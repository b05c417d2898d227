"""Writing a project folder. Nothing that is already there is ever overwritten."""

import shutil
from collections.abc import Callable
from pathlib import Path

from askworld.core.errors import AskWorldError, DataError
from askworld.data.files import PathLike, replacing
from askworld.registry.config import DEFAULT_CONFIG

HERE = Path(__file__).parent
MARK = ".askworld-demo"
MODEL = "model.askworld"


def init(folder: PathLike = ".") -> list[Path]:
    """Write a config, a source, facts and labels that work as they are. Returns the files that were new."""
    folder = Path(folder)
    if (folder / DEFAULT_CONFIG).exists():
        raise DataError(f"{folder / DEFAULT_CONFIG} already exists")
    _make(folder)
    files = {folder / file.name.removesuffix(".txt"): file for file in sorted((HERE / "starter").iterdir())}
    return [Path(shutil.copyfile(file, path)) for path, file in files.items() if not path.exists()]


def build(folder: PathLike = "askworld-demo", say: Callable[[str], object] = lambda _: None) -> Path:
    """Gather real lists, record them and train. Steps that an earlier run finished are skipped."""
    folder = Path(folder)
    if (folder / MARK).exists() and (folder / MODEL).exists():
        say(f"Using the model that is already in {folder}")
        return folder
    if not (folder / MARK).exists() and folder.is_dir() and any(folder.iterdir()):
        raise DataError(f"{folder} has other files in it; name a new or empty folder for the demo")
    _write_inputs(folder, say)

    from askworld.jobs.record.job import record
    from askworld.training import train

    say("Recording what every resource says about every label")
    record(folder / "labels.csv", folder / "recording", config=folder / DEFAULT_CONFIG, concurrency=64)
    say("Training a policy on the recording")
    train(folder / "recording").save(folder / MODEL)
    return folder


def _write_inputs(folder: Path, say: Callable[[str], object]) -> None:
    try:
        from askworld.demo.tables import write_tables
    except ModuleNotFoundError as error:
        raise AskWorldError(f"the demo needs {error.name}; run: pip install 'askworld[demo]'") from None
    from askworld.plugins.yesrate import YesRateKB

    _make(folder)
    say(f"Writing labels for 25 categories, and the lists behind six resources, to {folder}")
    (folder / MARK).touch()
    write_tables(folder)
    if not (folder / DEFAULT_CONFIG).exists():
        with replacing(folder / DEFAULT_CONFIG) as scratch:
            shutil.copyfile(HERE / DEFAULT_CONFIG, scratch)
    say("Fitting a yes-rate knowledge base to simulated votes")
    with YesRateKB(folder / "data/simulated_votes.kb", create=True) as votes:
        if votes.last_fit is None:
            votes.add(folder / "data/simulated_votes.csv")
            votes.fit()


def _make(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
