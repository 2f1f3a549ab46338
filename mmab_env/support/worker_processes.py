"""Worker processes that run the same code as the calling process."""

import dis
import io
import os
import signal
import site
import sys
import sysconfig
import threading
import time
from concurrent.futures import Executor
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from mmab_env.support.validation import validate_integer

MAX_WORKERS = 1024
OWN_PACKAGES = ("mmab_env", "baselines")
PARENT_POLL_SECONDS = 0.5
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
LIBRARY_DIRECTORIES = tuple(
    os.path.join(directory, "")
    for directory in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
)


def resolve_worker_count(workers: int) -> int:
    """Validate `workers`, and replace -1 by the number of usable cores."""
    if workers != -1:
        return validate_integer("workers (or -1 for all cores)", workers, 1, MAX_WORKERS)
    import joblib

    return int(joblib.cpu_count())


def is_user_module(module: ModuleType) -> bool:
    """Whether `module` is Python source outside this project, the standard library and site-packages."""
    path = vars(module).get("__file__") or ""
    is_own = module.__name__.partition(".")[0] in OWN_PACKAGES
    return path.endswith(".py") and not is_own and not path.startswith(LIBRARY_DIRECTORIES)


def serialize_by_value(value: Any) -> bytes:
    """Pickle `value` with the user's classes, functions and globals as they are in memory.

    A worker that imported them by name would run the files on disk, which differ after an edit or an assignment.
    """
    import cloudpickle

    modules = {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and is_user_module(module)
    }
    unregistered = [modules[name] for name in modules.keys() - cloudpickle.list_registry_pickle_by_value()]
    imported_names: set[str] = set()

    class ImportRecordingPickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):
                imported_names.update(_list_imported_names(value))
            return super().reducer_override(value)

    for module in unregistered:
        cloudpickle.register_pickle_by_value(module)
    try:
        # The modules that a function imports in its body are sent too, and they may import further ones.
        imported: dict[str, ModuleType] = {}
        while True:
            buffer, known_count = io.BytesIO(), len(imported)
            ImportRecordingPickler(buffer).dump(_ValueWithModules(value, imported))
            imported = {name: module for name, module in modules.items() if name.rpartition(".")[2] in imported_names}
            if len(imported) == known_count:
                return buffer.getvalue()
    finally:
        for module in unregistered:
            cloudpickle.unregister_pickle_by_value(module)


def _list_imported_names(code: CodeType) -> list[str]:
    imports = (step.argval for step in dis.get_instructions(code) if step.opname in ("IMPORT_NAME", "IMPORT_FROM"))
    return [part for name in imports for part in name.split(".")]


class _ValueWithModules(NamedTuple):
    """Unpickles as `value`, after adding `modules` to `sys.modules`."""

    value: Any
    modules: dict[str, ModuleType]

    def __reduce__(self) -> tuple[Any, ...]:
        return _install_modules, (self.value, self.modules)


def _install_modules(value: Any, modules: dict[str, ModuleType]) -> Any:
    sys.modules.update(modules)
    return value


def make_picklable_error(error: Exception) -> Exception:
    """Return `error` if it survives pickling, and otherwise a `RuntimeError` with its text, notes and location."""
    import cloudpickle

    try:
        cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:  # a constructor with other arguments than `args`, or an attribute such as a lock
        substitute = RuntimeError(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__)
        vars(substitute).update(
            {name: vars(error)[name] for name in vars(error).keys() & {"__notes__", "agent_failure"}}
        )
        return substitute
    return error


def start_worker_pool(worker_count: int) -> Executor:
    """Start new processes, which therefore have the caller's current directory and environment variables.

    The pool's `shutdown` also takes `kill_workers=True`.
    """
    # Unlike multiprocessing, loky needs no `__main__` guard in the user's script.
    from joblib.externals.loky import ProcessPoolExecutor

    pool: Executor = ProcessPoolExecutor(
        worker_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=SINGLE_THREAD_ENVIRONMENT
    )
    return pool


def _initialize_worker(parent_pid: int) -> None:
    """Ignore Ctrl-C, which the parent handles, and exit with the parent even if it is killed."""

    def wait_for_parent_exit() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
