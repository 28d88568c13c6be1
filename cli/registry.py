"""The Schema Registry that a command is given."""

from pathlib import Path
from typing import TYPE_CHECKING

from boundfor.cli.secrets import login_of, url_of
from boundfor.tracks.extras import needing

if TYPE_CHECKING:
    from boundfor.stream.registry.schemas import Schemas


def schemas_at(address: str, password_file: Path | None) -> "Schemas":
    with needing("registry", "--schema-registry"):
        from boundfor.stream.registry.schemas import Schemas

    url = url_of(address, "--schema-registry")
    return Schemas(str(url.with_user(None)), login_of(url, password_file, "BOUNDFOR_SCHEMA_REGISTRY_PASSWORD"))
