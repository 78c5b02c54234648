"""A child process for the readers of VTK that crash or hang on a damaged file."""

import faulthandler
import json
import os
import re
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

from .._choice import Choice, Contents
from .._errors import Refusal
from .._limits import mapped, memory
from ._data_sets import DataSet, check_read, vtk
from ._files import run_reader
from ._writing import rename, save_raw

_LEAST_SECONDS, _SLOWEST_BYTES_PER_SECOND = 20, 200_000
_LEAST_BYTES, _MOST_GROWTH = 2**31, 200


def _limit(size: int) -> None:
    import resource

    room = min(_LEAST_BYTES + _MOST_GROWTH * size, memory())
    seconds = _LEAST_SECONDS + size // _SLOWEST_BYTES_PER_SECOND
    limits = {resource.RLIMIT_AS: mapped() + int(room), resource.RLIMIT_CPU: seconds}
    for kind, most in (limits | {resource.RLIMIT_CORE: 0}).items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if hard < 0 else min(most, hard),) * 2)


def _child(load: Callable[[], DataSet], choice: Choice, size: int, folder: Path) -> NoReturn:
    try:
        faulthandler.disable()
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        vtk("vtkCommonCore").vtkSMPTools.SetBackend("Sequential")  # threads do not survive a fork
        _limit(size)
        log = vtk("vtkCommonCore").vtkLogger  # some errors go nowhere else
        log.LogToFile(str(folder / "log"), log.TRUNCATE, log.VERBOSITY_ERROR)
        report: dict[str, Any] = {}
        try:
            try:
                mesh = load()
            finally:
                errors = re.findall(r"ERR\| *(.*)", (folder / "log").read_text(errors="replace"))
                check_read(errors, "It is cut short, or VTK cannot read it")
            report["names"] = save_raw(mesh, folder / "mesh")
        except Refusal as refusal:
            report["refusal"] = str(refusal)
        except MemoryError:
            raise
        except Exception as error:
            report["error"] = repr(error)
        (folder / "report").write_text(json.dumps(report | choice.contents._asdict()))
    finally:
        os._exit(0)


def isolated(load: Callable[[], DataSet], choice: Choice, files: Iterable[Path]) -> DataSet:
    """Call ``load`` with time and memory in proportion to ``files``. Only Linux forks safely."""
    if sys.platform != "linux":
        return load()
    size = sum(file.stat().st_size for file in files if file.is_file())
    for module in ("vtkIOXML", "vtkFiltersCore", "util.numpy_support"):
        vtk(module)  # imported once here, and not in every child
    with tempfile.TemporaryDirectory(prefix="eqops-") as name, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads, which it does not use
        folder = Path(name)
        if not (child := os.fork()):
            _child(load, choice, size, folder)
        try:
            os.waitpid(child, 0)
        except KeyboardInterrupt:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise
        if not (folder / "report").exists():
            raise Refusal(
                "VTK's reader crashed on it or ran out of time or memory, so it is cut short, "
                "damaged or too large. Export it again."
            )
        report = json.loads((folder / "report").read_text())
        if "refusal" in report or "error" in report:
            raise Refusal(report["refusal"]) if "refusal" in report else ValueError(report["error"])
        choice.contents = Contents(tuple(report["parts"]), tuple(report["times"]))
        reader = vtk("vtkIOXML").vtkXMLGenericDataObjectReader()
        mesh = run_reader(reader, folder / "mesh", "a mesh")
    rename(mesh, lambda name: report["names"].get(name, name))
    return mesh
