"""Project folders to start from. Nothing that is already there is ever overwritten."""

import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from askworld.core.errors import AskWorldError, DataError
from askworld.data.files import PathLike, replacing
from askworld.registry.config import DEFAULT_CONFIG

HERE = Path(__file__).parent
MARKER_FILE = ".askworld-demo"  # an empty file that shows a folder to be the demo's own
MODEL = "model.askworld"
VALUES = "values"  # a second project inside the first, which stays yes/no so that every agent can learn from it


def init(folder: PathLike = ".") -> list[Path]:
    """Write a small project to edit: a config, a source, facts and labels that work as they are.

    Args:
        folder: Where to write it. It is made if need be.

    Returns:
        The files that were new.

    Raises:
        DataError: `folder` already has a config, or is a file.
    """
    folder = Path(folder)
    if (folder / DEFAULT_CONFIG).exists():
        raise DataError(f"{folder / DEFAULT_CONFIG} already exists")
    _make_folder(folder)
    files = {folder / file.name.removesuffix(".txt"): file for file in sorted((HERE / "starter").iterdir())}
    return [Path(shutil.copyfile(file, path)) for path, file in files.items() if not path.exists()]


def build(folder: PathLike = "askworld-demo", say: Callable[[str], object] = lambda _: None) -> Path:
    """Build the demo: gather real lists, record them and train. Steps that an earlier run finished are skipped.

    Args:
        folder: A new or empty folder, or an earlier demo's.
        say: Called with a line of text before each step.

    Returns:
        The folder, which then holds `model.askworld` and `askworld.toml`. Its folder `values` holds the same for
        the choice `category` and the open value `capital`.

    Raises:
        AskWorldError: The folder holds something else, or the extra `demo` is not installed.
    """
    folder = Path(folder)
    projects = {"yes/no questions": folder, "categories and capitals": folder / VALUES}
    due = {what: project for what, project in projects.items() if not (project / MODEL).exists()}
    if (folder / MARKER_FILE).exists() and not due:
        say(f"Using the models that are already in {folder}")
        return folder
    if not (folder / MARKER_FILE).exists() and folder.is_dir() and any(folder.iterdir()):
        raise DataError(f"{folder} has other files in it; name a new or empty folder for the demo")
    _write_inputs(folder, say)

    from askworld.jobs.record.job import record

    for what, project in due.items():
        say(f"Recording what every resource says about the {what}")
        record(project / "labels.csv", project / "recording", config=project / DEFAULT_CONFIG, concurrency=64)
    say("Training a policy on each recording")
    _train(*due.values())
    return folder


def _train(first: Path, *others: Path) -> None:
    """Train side by side, since a training uses one core."""
    from askworld.training import train

    with ExitStack() as stack:
        processes = []
        for project in others:
            command = [
                sys.executable,
                "-m",
                "askworld",
                "train",
                f"--output={project / MODEL}",
                "--",
                str(project / "recording"),
            ]
            processes.append(stack.enter_context(Popen(command, stdout=DEVNULL, stderr=PIPE, text=True)))
            stack.callback(processes[-1].terminate)
        train(first / "recording").save(first / MODEL)
        for project, process in zip(others, processes, strict=True):
            said = process.communicate()[1].strip().rpartition("\n")[2].removeprefix("error: ")
            if process.returncode:
                raise AskWorldError(f"training in {project} failed: {said or f'exit status {process.returncode}'}")


def _write_inputs(folder: Path, say: Callable[[str], object]) -> None:
    try:
        from askworld.demo.tables import write_tables
    except ModuleNotFoundError as error:
        raise AskWorldError(f"the demo needs {error.name}; run: pip install 'askworld[demo]'") from None
    from askworld.plugins.yesrate import YesRateKB

    _make_folder(folder)
    say(f"Writing labels for 25 categories and for capitals, and the lists behind the resources, to {folder}")
    (folder / MARKER_FILE).touch()
    write_tables(folder)
    for name, config in (DEFAULT_CONFIG, folder / DEFAULT_CONFIG), ("values.toml", folder / VALUES / DEFAULT_CONFIG):
        if not config.exists():
            with replacing(config) as scratch:
                shutil.copyfile(HERE / name, scratch)
    say("Fitting a yes-rate knowledge base to simulated votes")
    with YesRateKB(folder / "data/simulated_votes.kb", create=True) as votes:
        if votes.last_fit is None:
            votes.add(folder / "data/simulated_votes.csv")
            votes.fit()


def _make_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
