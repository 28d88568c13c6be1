"""Every command that talks to Kafka, against a real broker that demands TLS or a login."""

import asyncio
import base64
import os
import re
import socket
import ssl
import subprocess
import time
from pathlib import Path

import orjson
import pytest
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from boundfor.cli.options import KafkaOptions
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.connection import connected
from boundfor.stream.kafka.provisioning import ensure_topics
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.local.broker import HOST, Node
from boundfor.stream.local.jars import find_java, kafka_jars
from boundfor.stream.local.processes import BOUNDFOR, child, free_port
from boundfor.stream.web.fetching import basic
from tests.certificates import PASSWORD, make_certificates
from tests.deployment import Deployment, wait_for
from tests.servers import serving
from tests.traffic import run

HERE = Path(__file__).parent
LISTENERS = {"OPEN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", "LOGIN": "SASL_SSL", "PLAINLOGIN": "SASL_PLAINTEXT"}
LISTENERS |= dict.fromkeys(("TLS", "MUTUAL", "OLDMUTUAL", "EXPIRED", "ELSEWHERE", "MISNAMED"), "SSL") | {
    "TOKEN": "SASL_SSL"
}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("secured"), {name: free_port() for name in LISTENERS}
    make_certificates(folder)
    plain = "org.apache.kafka.common.security.plain.PlainLoginModule"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule"
    bearer = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    scope = 'unsecuredValidatorRequiredScope="kafka" unsecuredLoginStringClaim_sub="broker"'
    javac = [find_java(), "com.sun.tools.javac.Main", "-cp", ":".join(map(str, kafka_jars().glob("kafka-clients*")))]
    subprocess.run([*javac, "-d", folder / "policy", HERE / "StrictPolicy.java"], check=True)
    settings = {
        "listeners": ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items()),
        "advertised.listeners": ",".join(
            f"{name}://{'localhost' if name == 'MISNAMED' else HOST}:{port}" for name, port in ports.items()
        ),
        "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in LISTENERS.items()),
        "controller.quorum.voters": f"1@{HOST}:{ports['CONTROLLER']}",
        "inter.broker.listener.name": "OPEN",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.oldmutual.ssl.client.auth": "required",
        "listener.name.oldmutual.ssl.enabled.protocols": "TLSv1.2",
        "listener.name.expired.ssl.keystore.location": folder / "expired.pem",
        "listener.name.elsewhere.ssl.keystore.location": folder / "elsewhere.pem",
        "listener.name.plainlogin.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.plainlogin.plain.sasl.jaas.config": f'{plain} required user_fleet="{PASSWORD}";',
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": f'{plain} required user_tools="{PASSWORD}";',
        "listener.name.login.scram-sha-256.sasl.jaas.config": f"{scram} required;",
        "listener.name.login.scram-sha-512.sasl.jaas.config": f"{scram} required;",
        "listener.name.token.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.token.oauthbearer.sasl.jaas.config": f"{bearer} required {scope};",
        "listener.name.token.oauthbearer.connections.max.reauth.ms": 3_600_000,  # or until the token expires
        "create.topic.policy.class.name": "StrictPolicy",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client",
    }
    logins = [(256, "tools"), (512, "tools"), (512, "fleet")]
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={PASSWORD}]" for bits, name in logins]
    node = Node(folder, ports["OPEN"], settings, [folder / "policy"])
    with node.launch(format_options=users) as process:
        node.wait_until_ready(process)
        yield folder, ports
        process.kill()


def client_env(secured, listener, **settings):
    folder, ports = secured
    settings = {"brokers": f"{HOST}:{ports[listener]}", "tls_ca": folder / "ca.crt"} | settings
    return {f"BOUNDFOR_{name.upper()}": str(value) for name, value in settings.items()}


def lock_down(site):
    """The worker, as `fleet`, gets the topics and ACLs that docs/clusters.md lists, and no more."""
    page = (HERE.parents[2] / "docs/clusters.md").read_text().partition("## Topics and ACLs")[2].partition("\n## ")[0]
    topic, literal, prefixed = ResourceType.TOPIC, ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
    rights = [("fleet", ResourceType.GROUP, site.name, literal, "Read")]
    rights += [("fleet", ResourceType.TRANSACTIONAL_ID, f"{site.name}-", prefixed, "Write")]
    for names, settings, needs in re.findall(r"\n\| (`.*?) \|.*?\|(.*?)\| (.*?) \|", page):
        for kind in re.findall(r"`(?:gps\.|APP-)(.*?)`", names.replace("next-cells", "next_cells")):
            site.create(kind, 2, config=dict(re.findall(r"`(.*?)=(.*?)`", settings)))
            rights += [("fleet", topic, site.topic(kind), literal, right) for right in needs.split(", ")]
    for kind, right in (("pings", "Write"), ("pings", "Read"), ("trips", "Read")):
        rights.append(("tools", topic, site.topic(kind), literal, right))
    operations = {name.title().replace("_", ""): each for name, each in AclOperation.__members__.items()}
    acls = [
        AclBinding(*on, f"User:{user}", "*", operations[right], AclPermissionType.ALLOW) for user, *on, right in rights
    ]
    for created in site.admin.create_acls(acls).values():
        created.result()


def token_for(scope="kafka", life_s=8):
    """An unsigned JWT, which is what Kafka's own validator for tests takes."""
    parts = {"alg": "none"}, {"sub": "fleet", "scope": scope, "iat": time.time() - 1, "exp": time.time() + life_s}
    return "".join(base64.urlsafe_b64encode(orjson.dumps(part)).decode().rstrip("=") + "." for part in parts)


@pytest.fixture
def issuer():
    """A token endpoint, and the tokens that it has given."""

    def answer(request):
        form = dict(pair.split("=") for pair in request.body.decode().split("&"))
        if (request.headers["Authorization"], form["grant_type"]) != (login, "client_credentials"):
            return 401, {"error": "invalid_client"}
        given.append(token_for(form.get("scope", "other")))
        return 200, {"access_token": given[-1], "token_type": "Bearer", "expires_in": 8}

    login, given = basic("fleet", PASSWORD)["Authorization"], []
    with serving(answer) as url:
        yield url, given


@pytest.mark.parametrize("way", ["mutual TLS", "OAUTHBEARER", pytest.param("SCRAM-SHA-512", marks=pytest.mark.slow)])
def test_worker_replay_tail_and_train_all_get_in(secured, issuer, way, tmp_path):
    folder, ports = secured
    with Deployment(f"{HOST}:{ports['OPEN']}", tmp_path) as site:
        own = {}
        if way == "mutual TLS":
            site.env |= client_env(secured, "MUTUAL", tls_cert=folder / "client.crt", tls_key=folder / "client.key")
        else:
            lock_down(site)
            site.env |= client_env(secured, "LOGIN", sasl_username="tools", sasl_password=PASSWORD)
            own = {"BOUNDFOR_SASL_USERNAME": "fleet"}
        if way == "OAUTHBEARER":
            own |= client_env(secured, "TOKEN", oauth_token_url=issuer[0], oauth_scope="kafka")
        worker = site.start(env=own)
        if way == "OAUTHBEARER":  # the broker closes a connection whose token has expired
            given = worker.ready() and len(issuer[1])
            wait_for(lambda: len(issuer[1]) > given + 1, "the worker to renew its token")
        replayed = run("replay", "--simulate", 3, "--limit", 3, "--speed", "max", env=site.env)
        assert replayed.returncode == 0, replayed.stderr
        worker.ready()
        wait_for(lambda: len(site.values("trips")) == 3, "the trips")
        tailed = run("tail", site.topic("trips"), "--until-end", env=site.env)
        assert [orjson.loads(line)["reason"] for line in tailed.stdout.splitlines()] == ["end"] * 3
        trained = run("train", "destination", "--topic", site.topic("trips"), "--out", tmp_path / "m", env=site.env)
        assert "skipped 3: 3 simulated" in trained.stderr  # it read them
        assert "goes back to its last commit" not in worker.log.read_text()
        assert PASSWORD not in worker.log.read_text() + replayed.stderr + tailed.stderr + trained.stderr


@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256"])
def test_the_other_ways_in(secured, mechanism, tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    login = {"sasl_mechanism": mechanism, "sasl_username": "tools", "sasl_password_file": tmp_path / "password"}
    with Deployment(f"{HOST}:{secured[1]['OPEN']}", tmp_path) as site:
        lock_down(site)
        site.produce([(b"key", b"{}")])
        env = client_env(secured, "LOGIN", **login) if mechanism else client_env(secured, "TLS")
        assert run("tail", site.topic("pings"), "--until-end", env=site.env | env).stdout == "{}\n"


CA, FLEET = {"tls_ca": "ca.crt"}, {"sasl_username": "fleet"}
MISTAKES = [
    ("TLS", {"tls": True}, "not signed by a trusted authority"),
    ("TLS", {"tls_ca": "stranger.crt"}, "not signed by a trusted authority"),
    ("EXPIRED", CA, "certificate has expired"),
    ("ELSEWHERE", CA, "for another host name"),
    ("MISNAMED", CA, "localhost:.*the address that it advertises: .* for another host name"),
    ("OPEN", CA, "does not use TLS"),
    ("PLAINLOGIN", FLEET, "does not use TLS.*--sasl-without-tls"),
    ("TLS", {}, "expects TLS"),
    ("LOGIN", FLEET | {"sasl_without_tls": True}, "expects TLS"),
    ("MUTUAL", CA, "wants a client certificate"),
    ("OLDMUTUAL", CA, "wants a client certificate"),
    ("MUTUAL", CA | {"tls_cert": "expired.pem"}, "refused the client certificate"),
    ("MUTUAL", CA | {"tls_cert": "stranger.crt", "tls_key": "stranger.key"}, "refused the client certificate"),
    ("OLDMUTUAL", CA | {"tls_cert": "expired.pem"}, "refused the client certificate"),
    ("LOGIN", CA, "wants a SASL login.*PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"),
    ("TLS", CA | FLEET, "takes no SASL login"),
    ("LOGIN", CA | FLEET, "refused the SCRAM-SHA-512 login of 'fleet'.*password.*--sasl-mechanism"),
    ("PLAINLOGIN", FLEET | {"sasl_without_tls": True, "sasl_mechanism": "PLAIN"}, "refused the PLAIN login.*password$"),
    ("PLAINLOGIN", FLEET | {"sasl_without_tls": True}, "does not offer the SASL mechanism SCRAM-SHA-512, only PLAIN"),
    ("TLS", {"tls_ca": "ca.der"}, "ca.der: it holds no certificate in PEM format"),
    ("TLS", {"tls_ca": "absent.crt"}, "absent.crt: No such file"),
    ("MUTUAL", CA | {"tls_cert": "client.crt"}, "holds no private key"),
    ("MUTUAL", CA | {"tls_cert": "client.crt", "tls_key": "broker.key"}, "belongs to another certificate"),
    ("MUTUAL", CA | {"tls_cert": "client.crt", "tls_key": "locked.key"}, "BOUNDFOR_TLS_KEY_PASSWORD"),
]


def connect(secured, brokers, settings):
    files = {name: secured[0] / value for name, value in settings.items() if name.startswith("tls_")}
    client = KafkaOptions(brokers=brokers, **settings | files).client()

    async def count_brokers():
        async with connected(AIOKafkaAdminClient(**client), client) as admin:
            return len((await admin.describe_cluster())["brokers"])

    return asyncio.run(count_brokers())


@pytest.mark.parametrize(("listener", "settings", "cause"), MISTAKES)
def test_a_failure_to_connect_names_its_cause(secured, monkeypatch, listener, settings, cause):
    monkeypatch.setenv("BOUNDFOR_SASL_PASSWORD", f"not-{PASSWORD}")
    with pytest.raises(BoundforError, match=cause) as raised:
        connect(secured, f"{HOST}:{secured[1][listener]}", settings)
    assert PASSWORD not in str(raised.value)


def test_a_failure_to_get_a_token_or_to_log_in_with_it_names_its_cause(secured, issuer, monkeypatch, tmp_path):
    brokers, oauth = f"{HOST}:{secured[1]['TOKEN']}", CA | FLEET | {"oauth_token_url": issuer[0]}
    monkeypatch.setenv("BOUNDFOR_SASL_PASSWORD", PASSWORD)
    causes = {
        "it refused the token": oauth,
        "it refused 'other': check --sasl-username": oauth | {"sasl_username": "other"},
        "cannot get a token from": oauth | {"oauth_token_url": f"http://{HOST}:{free_port()}"},
        "needs --oauth-token-url": CA | {"sasl_mechanism": "OAUTHBEARER"},
    }
    for cause, settings in causes.items():
        with pytest.raises(BoundforError, match=cause):
            connect(secured, brokers, settings)
    (tmp_path / "token").write_text(token_for(life_s=60) + "\n")
    assert connect(secured, brokers, CA | {"oauth_token_file": tmp_path / "token", "oauth_extension": ["a=b"]}) == 1


def test_topics_are_made_without_the_settings_that_a_managed_cluster_refuses(secured, caplog, tmp_path):
    brokers, topics = f"{HOST}:{secured[1]['OPEN']}", Topics(app_id="managed", pings="managed-pings")
    client = KafkaOptions(brokers=brokers).client()
    asyncio.run(ensure_topics(client, topics))
    with Deployment(brokers, tmp_path) as site:
        asked = site.admin.describe_configs([ConfigResource("topic", name) for name in (topics.pings, topics.memory)])
        found = [
            {name: entry.value for name, entry in each.result().items() if entry.source == 1} for each in asked.values()
        ]
    kept, compacted = {"retention.ms": "604800000"}, {"delete.retention.ms": "3600000"}
    assert found == [kept | {"cleanup.policy": "delete"}, compacted | {"cleanup.policy": "compact"}]
    assert "managed-pings: segment.ms, so old positions stay until" in caplog.text
    erased = run("erase", "cab", "--brokers", brokers, "--app-id", "managed", "--pings-topic", topics.pings)
    assert "managed-memory: until the cluster compacts it" in erased.stderr
    with pytest.raises(BoundforError, match=r"retention.ms is too long.*--retention-days"):
        asyncio.run(ensure_topics(client, Topics(app_id="managed-2", pings="managed-2", retention_days=90)))


def test_a_private_authority_works_that_the_default_of_python_3_13_refuses(secured):
    folder, ports = secured
    strict = ssl.create_default_context(cafile=folder / "ca.crt")
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with pytest.raises(ssl.SSLError, match="Missing Authority Key Identifier"):
        strict.wrap_socket(socket.create_connection((HOST, ports["TLS"])), server_hostname=HOST)
    assert connect(secured, f"{HOST}:{ports['TLS']}", CA) == 1


def test_a_broker_that_is_down_neither_stops_a_client_nor_hides_the_cause(secured, monkeypatch):
    monkeypatch.setenv("BOUNDFOR_TLS_KEY_PASSWORD", PASSWORD)
    down = f"{HOST}:{free_port()}"
    brokers = f"{down},{HOST}:{secured[1]['MUTUAL']}"
    assert connect(secured, brokers, CA | {"tls_cert": "client.crt", "tls_key": "locked.key"}) == 1
    with pytest.raises(BoundforError, match="wants a client certificate"):
        connect(secured, brokers, CA)
    with pytest.raises(BoundforError, match=r"cannot reach Kafka .*nothing listens there"):
        connect(secured, down, CA)


@pytest.mark.parametrize(
    "command",
    [
        "worker",
        "tail",
        "replay --simulate 1",
        "erase card",
        "train destination --topic t --out m",
        "dashboard --port 0",
    ],
)
def test_every_command_tells_the_cause_in_one_line(secured, command, tmp_path):
    options = {"env": os.environ | client_env(secured, "EXPIRED"), "cwd": tmp_path}
    if command.startswith("dashboard"):  # it keeps trying
        with child([*BOUNDFOR, *command.split()], stderr=subprocess.PIPE, text=True, **options) as process:
            _, line = process.stderr.readline(), process.stderr.readline()
    else:
        done = run(*command.split(), **options)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1
    assert "certificate has expired" in line


def test_a_user_with_no_rights_is_told_what_to_ask_for(secured):
    done = run("worker", env=os.environ | client_env(secured, "LOGIN", sasl_username="fleet", sasl_password=PASSWORD))
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "kafka-topics.sh --create" in line, PASSWORD in line) == (1, True, False)
