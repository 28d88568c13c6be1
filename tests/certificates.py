"""Certificates for servers on loopback, and for their clients."""

import subprocess

from boundfor.stream.local.broker import HOST

PASSWORD = "correct-horse-battery"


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
