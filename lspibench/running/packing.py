"""Sending a study to a worker.

Pickle sends libraries and importable modules by name only, so the worker checks that its own
copies of them are the same as the run's.
"""

import io
import marshal
import pickle
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, lru_cache
from importlib import import_module
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle
from pydantic import BaseModel

from ..common.errors import InputError
from ..common.options import option
from ..plugins.fingerprint import Identity, fingerprint, process_wide
from ..plugins.inputs import package_digest
from ..plugins.loading import describe
from ..plugins.origin import home_of, is_own
from ..plugins.watching import Journal, watch
from ..studies.study import Study
from . import identity


class Parcel(NamedTuple):
    """A pickled study, and what a worker needs to check that it has the same code.

    `stack` has the versions of Python and the numerical libraries, and `lspibench` is the hash of
    this package. `digest` is the hash of the installed `packages` and of the user's `importable`
    objects.
    """

    content: bytes
    stack: tuple[tuple[str, str], ...]
    lspibench: str
    packages: tuple[str, ...]
    importable: tuple[tuple[str, str], ...]
    digest: str


def pack(study: Study, code: Identity, *, remote: bool) -> Parcel:
    """Pickle a study. For `remote` workers, the user's own modules are pickled with it."""
    with _own_modules_by_value() if remote else nullcontext():
        try:
            _Pickler(file := io.BytesIO()).dump(study)
        except Exception as error:
            raise InputError(
                f"A plug-in cannot be sent to workers: {error}. Make such objects inside its "
                f"functions, or run with {option('jobs', 1)}."
            ) from error
        importable = tuple(sorted(name for name in code.importable if _is_imported(name[0])))
    packages = tuple(sorted(code.packages))
    stack, digest = tuple(identity.stack().items()), _digest(packages, importable)
    return Parcel(file.getvalue(), stack, identity.package(), packages, importable, digest)


@lru_cache(256)
def unpack(parcel: Parcel, journal: Journal) -> Study:
    """The study, in a worker that has the same code as the process that packed it."""
    worker = f"A worker on {platform.node()}"
    # Before unpickling, because the bytecode of another Python could crash this one.
    for name, needed in parcel.stack:
        if (here := identity.stack()[name]) != needed:
            raise InputError(f"{worker} has {name} {here}, and needs {needed}, as the run has.")
    if parcel.lspibench != identity.package():
        raise InputError(
            f"{worker} has other code of lspibench than the run. Install the same on both, and "
            "restart the one that was out of date."
        )
    try:
        with watch() as seen:
            study = pickle.loads(parcel.content)
            found = _digest(parcel.packages, parcel.importable)
    except Exception as error:
        raise InputError(f"{worker} cannot load the suite: {describe(error)}") from None
    journal.add(seen)
    if found != parcel.digest:
        raise InputError(
            f"{worker} has other code than this process, so it is rejected. Both need the same "
            f"{', '.join([*parcel.packages, 'plug-in modules'])}. "
            "After an edit or an upgrade, restart the one that is out of date. If a module's "
            "variables change after its import, pass them as settings, or use only one worker."
        )
    return study


def _digest(packages: Sequence[str], importable: Sequence[tuple[str, str]]) -> str:
    installed = [package_digest(import_module(name).__name__) for name in packages]
    own = [getattr(import_module(module), name, None) for module, name in importable]
    return fingerprint([installed, own])


class _Pickler(cloudpickle.Pickler):
    """Cloudpickle, mended for code objects, process-wide objects, caches and pydantic models."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # Cloudpickle may drop the file name that `origin` needs.
            return _code, (marshal.dumps(value), _library_module(value.co_filename))
        for name, single in process_wide().items():
            if value is single:
                return _process_wide, (name,)
        if hasattr(type(value), "cache_clear"):
            home = home_of(value)
            if home is None or not _is_imported(home.__name__):
                return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type(BaseModel)) and reduced is not NotImplemented:
            make, arguments, *state = reduced
            return _empty_model, (make, arguments), *state
        return reduced


def _empty_model(make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The empty class that cloudpickle makes for a pydantic model, before it sets the attributes.

    The class is marked as incomplete. Otherwise pydantic 2.11 would keep the empty class's
    validator, which knows no fields.
    """
    model = make(*arguments)
    with suppress(AttributeError):
        del model.__pydantic_complete__
    return model


def _is_imported(module: str) -> bool:
    """Whether a worker imports a loaded module for itself."""
    return module not in {"__main__", *cloudpickle.list_registry_pickle_by_value()}


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    """Send along the modules that a script or a notebook imported from the user's own folders."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if (file := getattr(module, "__dict__", {}).get("__file__"))
        and file.endswith(".py")
        and module.__name__ == name
        and name not in registered
        and is_own(file)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _process_wide(name: str) -> object:
    return process_wide()[name]


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return lru_cache(**parameters)(function)


@cache
def _library_module(filename: str) -> str | None:
    """The name of the library module that a file holds."""
    if is_own(filename):
        return None
    files = {getattr(m, "__dict__", {}).get("__file__"): n for n, m in list(sys.modules.items())}
    return files.get(filename)


def _code(marshalled: bytes, module: str | None) -> CodeType:
    """Unpickle code. A library's code gets the path at which this worker has it installed."""
    code = marshal.loads(marshalled)
    return code.replace(co_filename=import_module(module).__file__) if module else code
