"""Every command that talks to Kafka, against a real broker that demands TLS or a login."""

import os
import subprocess

import orjson
import pytest
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from boundfor.stream.local.broker import HOST, Node
from boundfor.stream.local.processes import free_port
from tests.deployment import TOPICS, Deployment, wait_for
from tests.traffic import run

PASSWORD = "correct-horse-battery"
LISTENERS = {"OPEN": "PLAINTEXT", "TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "CONTROLLER": "PLAINTEXT"}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("secured"), {name: free_port() for name in LISTENERS}
    for name in ("broker", "client"):
        request = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext subjectAltName=IP:{HOST}"
        files = f"-keyout {name}.key -out {name}.crt"
        subprocess.run(["openssl", *request.split(), *files.split()], cwd=folder, check=True, capture_output=True)
    (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
    plain = "org.apache.kafka.common.security.plain.PlainLoginModule"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule"
    settings = {
        "listeners": ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in LISTENERS.items()),
        "controller.quorum.voters": f"1@{HOST}:{ports['CONTROLLER']}",
        "inter.broker.listener.name": "OPEN",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.crt",
        "listener.name.mutual.ssl.client.auth": "required",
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
    settings = {"brokers": f"{HOST}:{ports[listener]}", "tls_ca": folder / "broker.crt"} | settings
    return {f"BOUNDFOR_{name.upper()}": str(value) for name, value in settings.items()}


def lock_down(site):
    """The topics and ACLs that docs/operations.md lists, and no more."""
    prefixed, topic = ResourcePatternType.PREFIXED, ResourceType.TOPIC
    for kind in (*TOPICS, "rekeyed", "trips-changelog"):
        site.create(kind, 2, config={"cleanup.policy": "compact" if "changelog" in kind else "delete"})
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


@pytest.mark.parametrize("mistake", ["wrong password", "no certificate", "untrusted broker", "no rights"])
def test_being_turned_away_is_one_line(secured, mistake, tmp_path):
    env = {
        "wrong password": client_env(secured, "LOGIN", sasl_username="fleet", sasl_password="not-" + PASSWORD),
        "no certificate": client_env(secured, "MUTUAL"),
        "untrusted broker": client_env(secured, "TLS", tls_ca=secured[0] / "client.crt"),
        "no rights": client_env(secured, "LOGIN", sasl_username="fleet", sasl_password=PASSWORD),
    }[mistake]
    done = run("worker", env=os.environ | env)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert ("kafka-topics.sh --create" if mistake == "no rights" else "certificates and login") in line
    assert PASSWORD not in line
