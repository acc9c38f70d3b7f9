"""A sandbox's programs trust its CA and the host's extra roots, however the image keeps its own."""

import shutil
import subprocess
from pathlib import Path

import pytest

from world import oci, pki, places
from world.credentials import bearer_key, credential_kit

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
CA = "/usr/local/share/ca-certificates/proxy-ca.crt"
URLS = "https://intercepted.test/ https://tunnelled.test/"


@pytest.fixture
def kit(kitbox, origins):
    origins.http("intercepted.test")
    origins.http("tunnelled.test")
    kitbox.set_secret("github", "made-up")
    return credential_kit(kitbox, ["intercepted.test", "tunnelled.test"], bearer_key(host="intercepted.test"))


def create_from_debian(kitbox, kit, files):
    declared = oci.descriptor(kind="workload")
    image = oci.write_kit(kitbox.mkdir(kitbox.home / "image"), "image", declared, [oci.debian_layer(), files],
                          oci.DEBIAN_CONFIG)
    return kitbox.create(image, kits=[kit])


def roots_in(sandbox, path):
    return sandbox.exec("cat", path).out.count("BEGIN CERTIFICATE")


@pytest.mark.accounts("root", "user", "nosubid")
def test_clients_need_no_set_up_also_after_a_restart(kitbox, kit):
    sandbox = kitbox.create(kits=[kit])
    roots = roots_in(sandbox, BUNDLE)
    kitbox("stop", sandbox.name)
    assert roots_in(sandbox, BUNDLE) == roots
    python = "import sys, urllib.request as r; [r.urlopen(url) for url in sys.argv[1:]]"
    node = "process.argv.slice(1).forEach(url => fetch(url))"
    assert sandbox.sh(f"""
        env -i /usr/bin/curl -fsS {URLS}
        env -i /usr/bin/curl -fsS --cacert {CA} --capath /etc/ssl/certs https://tunnelled.test/
        env -i /usr/bin/python3 -c '{python}' {URLS}
        node -e '{node}' {URLS}
    """).out == "ok\n" * 3


def test_a_pkcs12_keystore_is_extended(kitbox, kit):
    store = kitbox.home / "cacerts"
    keytool = ["keytool", "-storetype", "pkcs12", "-storepass", "changeit", "-keystore", store]
    subprocess.run([*keytool, "-importcert", "-noprompt", "-alias", "own", "-file", pki.issue("a.test").certificate],
                   check=True, capture_output=True)
    path = "/opt/java/openjdk/lib/security/cacerts"
    sandbox = create_from_debian(kitbox, kit, {path[1:]: store.read_bytes()})
    sandbox.exec("cp", path, "cacerts")
    shutil.copy(kitbox.workspace / "cacerts", store)
    listed = subprocess.run([*keytool, "-list", "-rfc"], check=True, capture_output=True, text=True).stdout
    assert "Alias name: own" in listed and sandbox.exec("cat", CA).out in listed


def test_the_roots_outlast_update_ca_certificates(kitbox, kit):
    sandbox = create_from_debian(kitbox, kit, {})
    sandbox.sh("sudo update-ca-certificates --fresh")
    assert sandbox.sh(f"env -i curl -fsS --capath /nonexistent {URLS}").out == "ok\nok\n"
    sandbox.sh(f"openssl verify -no-CAfile -no-CAstore -CApath /etc/ssl/certs {CA}")


def test_a_red_hat_layout(kitbox, kit):
    own = pki.issue("a.test").certificate.read_text()
    extracted = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    sandbox = create_from_debian(kitbox, kit, {
        "etc/.wh.ssl": "",
        extracted[1:]: oci.Entry(own.rstrip(), mode=0o444),
        "etc/pki/tls/certs/ca-bundle.crt": oci.symlink(extracted),
        "etc/pki/ca-trust/source/anchors": oci.folder(),
    })
    sandbox.sh(f"""
        curl -fsS --capath /nonexistent --cacert /etc/pki/tls/certs/ca-bundle.crt {URLS}
        test -L /etc/pki/tls/certs/ca-bundle.crt
        cmp {CA} /etc/pki/ca-trust/source/anchors/proxy-ca.crt
        cmp $SSL_CERT_FILE {extracted}
    """)
    assert sandbox.exec("cat", extracted).out.startswith(own)


def test_an_image_without_roots_gets_those_of_the_host(kitbox, kit):
    sandbox = create_from_debian(kitbox, kit, {"etc/.wh.ssl": "", "usr/local/.wh.share": ""})
    assert sandbox.sh(f"curl -fsS {URLS}").out == "ok\nok\n"
    assert sandbox.exec("cat", BUNDLE).out.startswith(Path(BUNDLE).read_text())


def test_only_certificates_are_taken_from_ssl_cert_file(kitbox, kit):
    key = pki.issue("a.test").key.read_text()
    saved = "\ufeff" + (key + places.CA_CERTIFICATE.read_text()).replace("\n", "\r\n")
    sandbox = kitbox.create(kits=[kit], env={"SSL_CERT_FILE": str(kitbox.write(kitbox.home / "ca.pem", saved))})
    sandbox.sh("curl -fsS https://tunnelled.test/")
    assert sandbox.exec("grep", "-rlsF", key.splitlines()[1], "/etc", "/usr/local/share", status=None).out == ""


def test_the_proxy_finds_its_root_among_namesakes_and_in_a_hashed_folder(kitbox, kit):
    root = places.CA_CERTIFICATE.read_text()
    namesake = pki.issue(pki.AUTHORITY, trusted=False).certificate.read_text()
    broken = "-----BEGIN CERTIFICATE-----\nMIIBAA==\n-----END CERTIFICATE-----\n"
    system = Path(BUNDLE).read_text()
    folder = kitbox.write(kitbox.home / "roots/world.pem", root).parent
    kitbox.host("openssl", "rehash", folder)

    def status(bundle, **env):
        env["SSL_CERT_FILE"] = str(kitbox.write(kitbox.home / "ca.pem", bundle))
        return kitbox.run("curl", "-so", "/dev/null", "-w", "%{http_code}", "https://intercepted.test/", kits=[kit],
                          env=env).out

    assert status(system + namesake + broken + root + namesake) == "200"
    assert status(system + namesake + broken) == "502"
    assert status(system, SSL_CERT_DIR=str(folder)) == "200"
