"""Groups of options that several commands share."""

import os
import re
import ssl
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from boundfor.cli.secrets import secret_of, url_of
from boundfor.messages.errors import BoundforError
from boundfor.models.trip_settings import GivenRules
from boundfor.stream.kafka.topics import DEFAULT_TOPICS, Topics
from boundfor.stream.tls import tls_context
from boundfor.tracks.escaping import as_typed
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.wire import Wire


@Parameter(name="*", group="Trips")
@dataclass(frozen=True, kw_only=True)
class TripOptions(GivenRules):
    pass


@Parameter(name="*", group="Pings")
@dataclass(frozen=True, kw_only=True)
class WireOptions:
    field: tuple[str, ...] = ()
    """OURS=YOURS, such as lat=position.y: where your messages or columns hold a field. Repeat it for each."""
    trip_when: str | None = None
    """A field that is true during a trip, such as a taxi's meter or the ignition. By default the model's."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "trip_when", self.trip_when and as_typed(self.trip_when))

    def wire(self) -> Wire:
        return Wire(self.fields(), self.trip_when)

    def fields(self) -> dict[str, str]:
        fields = {}
        for mapping in self.field:
            ours, _, yours = as_typed(mapping).partition("=")
            if not ours or not yours:
                raise BoundforError("--field takes OURS=YOURS, such as lat=position.y")
            fields[ours.strip()] = yours.strip()
        return fields


@Parameter(name="*", group="Memory")
@dataclass(frozen=True, kw_only=True)
class MemoryOptions(Keeping):
    pass


# An option for each topic, such as --pings-topic.
_TopicNames: Any = make_dataclass(
    "_TopicNames",
    [
        (kind, Annotated[str, Parameter(name=f"--{kind.replace('_', '-')}-topic")], name)
        for kind, name in DEFAULT_TOPICS.items()
    ],
    frozen=True,
    kw_only=True,
)


@Parameter(name="*", group="Topics")
@dataclass(frozen=True, kw_only=True)
class TopicOptions(_TopicNames):  # type: ignore[misc]
    app_id: str = Topics.app_id
    """Prefixes the consumer group, the internal topics and the transactional ids."""
    partitions: int = Topics.partitions
    """For a pings or taps topic that has to be created. The other topics follow it."""
    replication: int | None = None
    """For topics that have to be created. By default 3, or the number of brokers if that is less."""
    retention_days: float = Topics.retention_days
    """For topics that have to be created."""

    def topics(self) -> Topics:
        return Topics(**vars(self))


@Parameter(name="*", group="Kafka")
@dataclass(frozen=True, kw_only=True)
class KafkaOptions:
    brokers: str = "127.0.0.1:9092"
    """HOST:PORT, or several with commas between."""
    tls: bool = False
    """Connect with TLS. Every other --tls and --sasl option implies it."""
    tls_ca: Path | None = None
    """The authority to trust (PEM), in place of the system's."""
    tls_cert: Path | None = None
    """A client certificate (PEM), for mutual TLS."""
    tls_key: Path | None = None
    """Its key, if that is a file of its own. A passphrase comes from BOUNDFOR_TLS_KEY_PASSWORD."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "SCRAM-SHA-512"
    """The way to log in that the broker has for this user. Either --oauth-token option implies OAUTHBEARER."""
    sasl_username: str | None = None
    """Log in with SASL. The password comes from BOUNDFOR_SASL_PASSWORD or a file, never from the command line."""
    sasl_password_file: Path | None = None
    """A file that holds the password."""
    sasl_without_tls: bool = False
    """Log in over an unencrypted connection."""
    oauth_token_url: str | None = None
    """Get tokens here, with --sasl-username as the client id and its password as the client secret."""
    oauth_token_file: Path | None = None
    """Or read each token from this file, which another program keeps fresh."""
    oauth_scope: str | None = None
    """The scope to ask for."""
    oauth_extension: tuple[str, ...] = ()
    """NAME=VALUE to send with the token, such as Confluent Cloud's logicalCluster. Repeat it for each."""

    def client(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client."""
        client: dict[str, Any] = {"bootstrap_servers": _servers(self.brokers)}
        login = self._login()
        asks_for_tls = any([self.tls, self.tls_ca, self.tls_cert, self.tls_key])
        uses_tls = asks_for_tls or (login and not self.sasl_without_tls)
        if uses_tls:
            client |= {"security_protocol": "SSL", "ssl_context": self._ssl_context()}
        if login:
            client |= login | {"security_protocol": "SASL_SSL" if uses_tls else "SASL_PLAINTEXT"}
        return client

    def _login(self) -> dict[str, Any]:
        oauth = (self.oauth_token_url, self.oauth_token_file, self.oauth_scope, self.oauth_extension)
        if self.sasl_mechanism == "OAUTHBEARER" or any(oauth):
            return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": self._tokens()}
        if self.sasl_username:
            user = {"sasl_plain_username": self.sasl_username, "sasl_plain_password": self._password()}
            return {"sasl_mechanism": self.sasl_mechanism, **user}
        if self.sasl_password_file or self.sasl_without_tls:
            raise BoundforError("to log in with SASL, give --sasl-username")
        return {}

    def _tokens(self) -> object:
        from boundfor.stream.kafka.oauth import ClientCredentials, TokenFile  # aiohttp takes a while to load

        if not all(re.fullmatch("[A-Za-z]+=[ -~]+", pair) for pair in self.oauth_extension):
            raise BoundforError("--oauth-extension takes NAME=VALUE, such as logicalCluster=lkc-ab123")
        extensions = dict(pair.split("=", 1) for pair in self.oauth_extension)
        if self.oauth_token_file:
            return TokenFile(extensions, self.oauth_token_file)
        if not (self.oauth_token_url and self.sasl_username):
            raise BoundforError("OAUTHBEARER needs --oauth-token-url and --sasl-username, or else --oauth-token-file")
        url = str(url_of(self.oauth_token_url, "--oauth-token-url").with_user(None))
        return ClientCredentials(extensions, url, self.sasl_username, self._password(), self.oauth_scope)

    def _ssl_context(self) -> ssl.SSLContext:
        if self.tls_key and not self.tls_cert:
            raise BoundforError("--tls-key needs --tls-cert")
        return tls_context(self.tls_ca, self.tls_cert, self.tls_key, os.environ.get("BOUNDFOR_TLS_KEY_PASSWORD", ""))

    def _password(self) -> str:
        password = secret_of(self.sasl_password_file, "BOUNDFOR_SASL_PASSWORD")
        if password:
            return password
        raise BoundforError("--sasl-username needs a password: set BOUNDFOR_SASL_PASSWORD or give --sasl-password-file")


def _servers(brokers: str) -> list[str]:
    servers = [server.strip() for server in brokers.split(",")]
    for server in servers:
        host, _, port = server.rpartition(":")
        is_host = host and "/" not in host
        is_port = port.isdecimal() and 0 < int(port) < 65536
        if not (is_host and is_port):
            raise BoundforError(f"--brokers takes HOST:PORT, not {server!r}")
    return servers
