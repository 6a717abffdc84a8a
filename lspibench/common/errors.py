"""Errors that are the user's to mend."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say where bad input is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


@contextmanager
def at_step(t: int | None, state: object = None, action: int | None = None) -> Iterator[None]:
    """Say in which step of an episode bad input showed, as far as that is known."""
    try:
        yield
    except InputError as error:
        facts = {"step": t, "state": state, "action": action}
        known = [f"{name} {value!s:.300}" for name, value in facts.items() if value is not None]
        raise type(error)(f"{error}\nAt {', '.join(known)}.") from error.__cause__


def closest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    """The choice that `word` may be a misspelling of, if any has this `likeness`, from 0 to 1."""
    return next(iter(get_close_matches(word.lower(), list(choices), 1, likeness)), None)


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the valid choice closest to `word`, or else all of them."""
    choices = sorted(choices)
    if close := closest(word, choices):
        return f"Did you mean '{close}'?"
    return f"Choose from: {', '.join(choices)}."
