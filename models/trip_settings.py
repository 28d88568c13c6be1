"""A bundle remembers how its training trips were cut, because it predicts badly on trips that are cut another way."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

from boundfor.models.bundle import Bundle
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.rules import Rules

FACT = "trip_settings"  # in the manifest
_OF_THE_PROCESS = {"max_open_trips", "max_state_mb"}  # these suit a machine, not a model
_NAMES = ["trip_when", *(field.name for field in fields(Rules) if field.name not in _OF_THE_PROCESS)]


@dataclass(frozen=True, kw_only=True)
class GivenRules(Rules):
    """Rules that know which of their values the user gave, even where one equals its default."""

    def __new__(cls, **given: Any) -> Self:
        rules = super().__new__(cls)
        object.__setattr__(rules, "given", set(given))
        return rules


def settings_of(rules: Rules, trip_when: str | None) -> dict[str, Any]:
    """All that a bundle remembers."""
    return {name: trip_when or None if name == "trip_when" else getattr(rules, name) for name in _NAMES}


def given_settings(rules: Rules, trip_when: str | None) -> dict[str, Any]:
    """Those that the user gave. An empty `trip_when` says to use none. Of plain Rules, every value counts as given."""
    given = {*getattr(rules, "given", _NAMES)} - {"trip_when"} | ({"trip_when"} if trip_when is not None else set())
    return {name: value for name, value in settings_of(rules, trip_when).items() if name in given}


def with_remembered(bundles: Iterable[Bundle], rules: Rules, trip_when: str | None) -> tuple[Rules, str | None]:
    """Takes from the bundles each setting that the user did not give."""
    given, taken, source = given_settings(rules, trip_when), dict[str, Any](), dict[str, str]()
    for bundle in bundles:
        for name, value in bundle.manifest.get(FACT, {}).items():
            if name in _NAMES and name not in given and taken.setdefault(name, value) != value:
                how = ", or '' for none" if name == "trip_when" else ""
                raise BoundforError(
                    f"{source[name]} was trained with --{name.replace('_', '-')} {taken[name] or 'unset'} and "
                    f"{bundle.name} with {value or 'it unset'}: give that setting to choose one value for both{how}"
                )
            source.setdefault(name, bundle.name)
    trip_when = taken.pop("trip_when", trip_when or None)
    return Rules(**{field.name: getattr(rules, field.name) for field in fields(Rules)} | taken), trip_when
