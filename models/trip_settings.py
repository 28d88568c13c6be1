"""A bundle remembers how its training trips were cut, because it predicts badly on trips that are cut another way."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Bundle
from boundfor.tracks.rules import Rules

FACT = "trip_settings"  # in the manifest
_OF_THE_PROCESS = {"max_open_trips", "max_state_mb"}  # these suit a machine, not a model
_RULES = [field.name for field in fields(Rules) if field.name not in _OF_THE_PROCESS]
_NAMES = ["trip_when", *_RULES]


@dataclass(frozen=True, kw_only=True)
class GivenRules(Rules):
    """Rules that know which of their values the user gave, even where one equals its default."""

    def __new__(cls, **given: Any) -> Self:
        rules = super().__new__(cls)
        object.__setattr__(rules, "given", set(given))
        return rules


def settings_of(rules: Rules, trip_when: str | None) -> dict[str, Any]:
    """All the settings that a bundle remembers."""
    return {"trip_when": trip_when or None} | {name: getattr(rules, name) for name in _RULES}


def given_settings(rules: Rules, trip_when: str | None) -> dict[str, Any]:
    """The settings that the user gave. An empty `trip_when` says to use none. Of plain Rules, all count as given."""
    given = set(getattr(rules, "given", _RULES))
    if trip_when is not None:
        given.add("trip_when")
    return {name: value for name, value in settings_of(rules, trip_when).items() if name in given}


def remembered(bundles: Iterable[Bundle], name: str) -> Any:
    """The bundles' value for one setting, or None if none of them has it. They must agree."""
    values = {bundle.manifest[FACT][name]: bundle.name for bundle in bundles if name in bundle.manifest.get(FACT, ())}
    if len(values) > 1:
        each = " and ".join(f"{value or 'none'} for {bundle}" for value, bundle in values.items())
        option = f"--{name.replace('_', '-')}"
        raise BoundforError(f"the models were trained with different {option}, {each}: give {option} to choose one")
    return next(iter(values), None)


def with_remembered(bundles: Collection[Bundle], rules: Rules, trip_when: str | None) -> tuple[Rules, str | None]:
    """Takes from the bundles each setting that the user did not give."""
    given = given_settings(rules, trip_when)
    taken = {name: remembered(bundles, name) for name in _NAMES if name not in given}
    taken = {name: value for name, value in taken.items() if value is not None}
    trip_when = taken.pop("trip_when", trip_when or None)
    own = {field.name: getattr(rules, field.name) for field in fields(Rules)}
    return Rules(**own | taken), trip_when
