"""Every command that talks to Kafka, against a real broker that demands TLS or a login."""

import asyncio
import os
import socket
import ssl
import subprocess

import orjson
import pytest
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from boundfor.cli.options import KafkaOptions
from boundfor.stream.kafka.connection import connected
from boundfor.stream.local.broker import HOST, Node
from boundfor.stream.local.processes import BOUNDFOR, child, free_port
from boundfor.tracks.errors import BoundforError
from tests.deployment import TOPICS, Deployment, wait_for
from tests.traffic import run

PASSWORD = "correct-horse-battery"
LISTENERS = {"OPEN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", "LOGIN": "SASL_SSL", "PLAINLOGIN": "SASL_PLAINTEXT"}
LISTENERS |= dict.fromkeys(("TLS", "MUTUAL", "OLDMUTUAL", "EXPIRED", "ELSEWHERE", "MISNAMED"), "SSL")


def make_certificates(folder):
    """As a private authority such as Strimzi's makes them: with no key identifiers, which strict checking demands."""

    def openssl(command):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)

    new = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name in ("ca", "stranger"):
        openssl(f"req -x509 {new} -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt")
    signed = {"broker": (2, HOST), "client": (2, HOST), "expired": (0, HOST), "elsewhere": (2, "127.0.0.2")}
    for name, (days, host) in signed.items():
        extensions = f"subjectAltName=IP:{host}\nauthorityKeyIdentifier=none\nsubjectKeyIdentifier=none"
        (folder / "extensions").write_text(extensions)
        openssl(f"req {new} -subj /CN={name} -keyout {name}.key -out request")
        openssl(f"x509 -req -in request -CA ca.crt -CAkey ca.key -days {days} -extfile extensions -out {name}.crt")
        (folder / f"{name}.pem").write_text("".join((folder / f"{name}.{part}").read_text() for part in ("key", "crt")))
    openssl(f"pkey -in client.key -aes256 -passout pass:{PASSWORD} -out locked.key")
    openssl("x509 -in ca.crt -outform der -out ca.der")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("secured"), {name: free_port() for name in LISTENERS}
    make_certificates(folder)
    plain = "org.apache.kafka.common.security.plain.PlainLoginModule"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule"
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
        "listener.name.login.plain.sasl.jaas.config": f'{plain} required user_fleet="{PASSWORD}";',
        "listener.name.login.scram-sha-256.sasl.jaas.config": f"{scram} required;",
        "listener.name.login.scram-sha-512.sasl.jaas.config": f"{scram} required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client",
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=fleet,password={PASSWORD}]" for bits in (256, 512)]
    node = Node(folder, ports["OPEN"], settings)
    with node.launch(format_options=users) as process:
        node.wait_until_ready(process)
        yield folder, ports
        process.kill()


def client_env(secured, listener, **settings):
    folder, ports = secured
    settings = {"brokers": f"{HOST}:{ports[listener]}", "tls_ca": folder / "ca.crt"} | settings
    return {f"BOUNDFOR_{name.upper()}": str(value) for name, value in settings.items()}


def lock_down(site):
    """The topics and ACLs that docs/operations.md lists, and no more."""
    prefixed, topic = ResourcePatternType.PREFIXED, ResourceType.TOPIC
    for kind in (*TOPICS, "rekeyed"):
        site.create(kind, 2)
    for kind in ("trips-changelog", "memory"):
        site.create(kind, 2, config={"cleanup.policy": "compact"})
    rights = [(topic, AclOperation.READ), (topic, AclOperation.WRITE), (topic, AclOperation.DESCRIBE_CONFIGS)]
    rights += [(ResourceType.GROUP, AclOperation.READ), (ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE)]
    acls = [
        AclBinding(on, site.name, prefixed, "User:fleet", "*", right, AclPermissionType.ALLOW) for on, right in rights
    ]
    for created in site.admin.create_acls(acls).values():
        created.result()


@pytest.mark.parametrize("way", ["mutual TLS", "SCRAM-SHA-512"])
def test_worker_replay_tail_and_train_all_get_in(secured, way, tmp_path):
    folder, ports = secured
    with Deployment(f"{HOST}:{ports['OPEN']}", tmp_path) as site:
        if way == "mutual TLS":
            site.env |= client_env(secured, "MUTUAL", tls_cert=folder / "client.crt", tls_key=folder / "client.key")
        else:
            lock_down(site)
            site.env |= client_env(secured, "LOGIN", sasl_username="fleet", sasl_password=PASSWORD)
        worker = site.start()
        replayed = run("replay", "--simulate", 3, "--limit", 3, "--speed", "max", env=site.env)
        assert replayed.returncode == 0, replayed.stderr
        worker.ready()
        wait_for(lambda: len(site.values("trips")) == 3, "the trips")
        tailed = run("tail", site.topic("trips"), "--until-end", env=site.env)
        assert [orjson.loads(line)["reason"] for line in tailed.stdout.splitlines()] == ["end"] * 3
        trained = run("train", "destination", "--topic", site.topic("trips"), "--out", tmp_path / "m", env=site.env)
        assert "there are 3:" in trained.stderr  # it read them, and says that they are too few
        assert PASSWORD not in worker.log.read_text() + replayed.stderr + tailed.stderr + trained.stderr


@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256"])
def test_the_other_ways_in(secured, mechanism, tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    login = {"sasl_mechanism": mechanism, "sasl_username": "fleet", "sasl_password_file": tmp_path / "password"}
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
