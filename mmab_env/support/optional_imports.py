"""Optional dependencies."""

from importlib.util import find_spec

from mmab_env.support.validation import InputError


class MissingExtraError(InputError, ModuleNotFoundError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(
            f"the module {module} is not installed; install the extra mmab-env[{extra}], "
            f"for example with pip install '.[{extra}]' in a clone"
        )
