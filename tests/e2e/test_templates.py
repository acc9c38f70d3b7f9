"""save, --template and the template commands."""

import base64
import io
import json
import os
import ssl
import subprocess
import tarfile
from pathlib import Path

import pytest

from world import oci
from world.network import wait_for
from world.processes import descendants, status_of

CA = "/usr/local/share/ca-certificates/proxy-ca.crt"


def saved_files(archive):
    with tarfile.open(archive) as outer:
        [layer] = json.load(outer.extractfile("manifest.json"))[0]["Layers"]
        with tarfile.open(fileobj=io.BytesIO(outer.extractfile(layer).read())) as inner:
            return {each.name: inner.extractfile(each).read() if each.isfile() else b"" for each in inner}


def small_image(folder, text):
    """bash and its libraries."""
    libraries = [word for word in os.popen("ldd /bin/bash").read().split() if word.startswith("/")]
    files = {path[1:]: oci.Entry(open(path, "rb").read(), 0o755) for path in ["/bin/bash", *libraries]}
    return oci.write_image(folder, [files, {"note": text}], {"Env": ["FROM_IMAGE=yes"], "Cmd": ["bash"]})


@pytest.mark.accounts("root", "user")
def test_a_template_keeps_the_changes_and_nothing_of_that_sandbox(kitbox, registry):
    tool = registry.push_kit("tool:1.0.0", oci.descriptor(), [{"opt/tool": "from the mixin"}])
    kitbox.write("source.txt", "workspace data")
    box = kitbox.create(kits=[tool])
    box.sh("cd; echo mine > a; ln a b; ln -s a c; chmod 4750 a; touch $'caf\\xe9'")
    kitbox("exec", "-u", "root", box.name, "rm", "/etc/bash.bashrc")
    pem = box.exec("cat", CA).out

    assert kitbox("save", box.name, "mine:v1", "-o", kitbox.home / "mine.tar").out == "mine:v1\n"
    files = saved_files(kitbox.home / "mine.tar")
    everything = b"".join(files.values())
    for absent in [b"workspace data", b"from the mixin", pem.split("\n")[2].encode(), ssl.PEM_cert_to_DER_cert(pem)]:
        assert absent not in everything
    assert not [name for name in files if "proxy-ca" in name]
    assert b"BEGIN CERTIFICATE" in files["etc/ssl/certs/ca-certificates.crt"]
    keystore = kitbox.write(kitbox.home / "cacerts", files["etc/ssl/certs/java/cacerts"])
    assert "trustedCertEntry" in kitbox.host("keytool", "-list", "-storepass", "changeit", "-keystore", keystore).out

    kitbox("rm", box.name)
    kitbox.use_empty_store()
    assert kitbox("template", "load", kitbox.home / "mine.tar").out == "mine:v1\n"
    copy = kitbox.create(kits=[tool], options=["-t", "mine:v1"])
    seen = copy.sh("cd; stat -c '%U %a %h' a; cat c /opt/tool; ls $'caf\\xe9' workspace/source.txt >/dev/null")
    assert seen.out == "agent 4750 2\nmine\nfrom the mixin"
    assert copy.exec("cat", CA).out != pem
    assert kitbox("inspect", copy.name, "--json").json()["template"] == "mine:v1"

    assert [each["name"] for each in kitbox("template", "ls", "--json").json()["templates"]] == ["mine:v1"]
    kitbox("template", "rm", "docker.io/library/mine:v1")
    assert "no template" in kitbox("template", "rm", "mine:v1", status=1).err
    kitbox("stop", copy.name)
    assert copy.sh("cat ~/a").out == "mine\n"


def test_a_file_that_holds_a_real_secret_stops_the_save(kitbox):
    secret = "made-up-" + base64.b32encode(os.urandom(10)).decode()
    kitbox.set_secret("plain", secret)
    request = oci.capability("credential@1", {"service": "plain", "phase": "runtime", "apiKey": {"name": "KEY"}})
    box = kitbox.create(kits=[kitbox.mixin(oci.descriptor(request))])
    box.sh("{ head -c 65530 /dev/zero; echo $KEY; } > ~/.netrc")
    refusal = kitbox("save", box.name, status=2).err
    assert "/home/agent/.netrc holds the secret for plain" in refusal and secret not in refusal
    assert kitbox("template", "ls", "-q").out == ""
    box.sh("rm ~/.netrc")
    kitbox("save", box.name, "-o", "t.tar")
    assert secret.encode() not in (kitbox.workspace / "t.tar").read_bytes()


def test_a_sandbox_whose_grants_are_withheld_saves_no_more_than_another(kitbox):
    secret = "made-up-" + base64.b32encode(os.urandom(10)).decode()
    kitbox.set_secret("plain", secret)
    request = oci.capability("credential@1", {"service": "plain", "phase": "runtime", "apiKey": {"name": "KEY"}})
    files = oci.capability("lifecycle@1", {"files": [{"path": "/home/agent/settings", "content": "of the Kit"}]})
    kit = kitbox.mixin(oci.descriptor(request, files))
    box = kitbox.create(kits=[kit])
    box.sh("echo $KEY > ~/.netrc; echo work > ~/note; test -e ~/settings")
    kitbox("stop", box.name)
    kitbox("approval", "revoke", kit)
    assert "/home/agent/.netrc holds the secret for plain" in kitbox("save", box.name, status=2).err
    kitbox("exec", "--rescue", box.name, "rm", "/home/agent/.netrc")
    kitbox("save", box.name, "-o", "t.tar")
    saved = saved_files(kitbox.workspace / "t.tar").values()
    assert b"work\n" in saved and b"of the Kit" not in saved


def test_images_from_a_registry_and_from_archives(kitbox, registry):
    layout = small_image(kitbox.home / "layout", "hello")
    plain = registry.push(layout, "plain:1")
    show = ["bash", "-c", 'echo "$(</note) $FROM_IMAGE"; test ! -e /usr/bin/env']
    assert kitbox.run(*show, workload=plain).out == "hello yes\n"
    assert kitbox.run(*show, options=["--template", plain]).out == "hello yes\n"

    for form in ["docker-archive", "oci-archive"]:
        kitbox.host("skopeo", "--insecure-policy", "copy", layout, f"{form}:{form}.tar:{form}:1")
        assert kitbox("template", "load", f"{form}.tar").out == f"{form}:1\n"
        assert kitbox.run(*show, options=["-t", f"{form}:1"]).out == "hello yes\n"
    kitbox.write("cut.tar", (kitbox.workspace / "oci-archive.tar").read_bytes()[:100_000])
    assert "not a whole tar file" in kitbox("template", "load", "cut.tar", status=1).err

    box = kitbox.create(plain)
    box.exec("bash", "-c", "echo changed > /tmp/file")
    kitbox("save", box.name, "second", "-o", "second.tar")
    assert kitbox.run("bash", "-c", "echo $(</tmp/file)", workload=plain, options=["-t", "second"]).out == "changed\n"
    for form in ["docker-archive", "oci-archive"]:
        assert kitbox.host("skopeo", "inspect", f"{form}:second.tar").json()["Env"][0] == "FROM_IMAGE=yes"

    kitbox("save", kitbox.create().name, "of-host")
    assert "only with that" in kitbox.run("true", workload=plain, options=["-t", "of-host"], status=125).err
    assert "no template or local image" in kitbox.run("true", options=["-t", "absent", "--pull=never"], status=125).err


@pytest.mark.no_sandbox
@pytest.mark.parametrize("size, start, words", [
    (1 << 20, 1 << 20, "holds no image"), (3 << 30, 3 << 30, "expands past the limit"), (1, 1 << 20, "stated size"),
])
def test_an_archive_cannot_expand_without_bound(kitbox, size, start, words):
    member = tarfile.TarInfo("hole")
    member.size = 1
    member.pax_headers = {"GNU.sparse.size": str(size), "GNU.sparse.numblocks": "1", "GNU.sparse.map": f"{start - 1},1"}
    kitbox.write("sparse.tar", member.tobuf(tarfile.PAX_FORMAT) + bytes(3 * 512))
    assert words in kitbox("template", "load", "sparse.tar", status=1).err


@pytest.mark.accounts("root", "user", "nosubid")
def test_an_archive_is_read_by_a_confined_process(kitbox):
    kitbox("save", kitbox.create().name, "mine", "-o", "mine.tar")
    archive = (kitbox.workspace / "mine.tar").read_bytes()
    loading = kitbox.start("template", "load", "-", stdin=subprocess.PIPE)
    wait_for(lambda: any(status_of(pid)["Seccomp"] == "2" for pid in descendants(loading.pid)[1:2]), "the unpacker")
    unpacker = descendants(loading.pid)[1]
    assert "0" not in status_of(unpacker)["Uid"].split()
    assert os.listdir(f"/proc/{unpacker}/root") == []
    assert Path(f"/proc/{unpacker}/environ").read_bytes() == b""
    loading.communicate(archive)
    assert loading.returncode == 0


@pytest.mark.accounts("root")
def test_an_image_of_the_local_podman(kitbox):
    storage = kitbox.home / "storage"
    settings = f'[storage]\ndriver = "vfs"\ngraphroot = "{storage}"\nrunroot = "{storage}/run"\n'
    kitbox.env["CONTAINERS_STORAGE_CONF"] = str(kitbox.write(kitbox.home / "storage.conf", settings))
    layout = small_image(kitbox.home / "layout", "local")
    kitbox.host("skopeo", "--insecure-policy", "copy", layout, "containers-storage:localhost/my-image:latest")
    assert kitbox.run("bash", "-c", "echo $(</note)", options=["-t", "my-image"]).out == "local\n"


def test_a_template_holds_no_git_identity_or_kit_file(kitbox):
    settings = {"path": "/home/agent/settings", "content": "written by the Kit"}
    files = oci.capability("lifecycle@1", {"files": [settings]})
    kit = kitbox.mixin(oci.descriptor(oci.capability("git-identity@1"), files))
    box = kitbox.create(kits=[kit], options=["--git-identity", "Made Up <made-up@a.test>"])
    assert box.sh("git config user.email; cat ~/settings").out == "made-up@a.test\nwritten by the Kit"
    kitbox("save", box.name, "-o", "t.tar")
    saved = (kitbox.workspace / "t.tar").read_bytes()
    assert b"made-up@a.test" not in saved and b"written by the Kit" not in saved


def test_recreate_changes_the_template_and_never_fetches_a_lost_one(kitbox, debian, resolver):
    kitbox.write("first", "x")
    kitbox.write("second", "x")
    kitbox.create(name="source").sh("echo saved > ~/note")
    kitbox("save", "source", "mine")
    box = kitbox.create(options=["--hide", "first"])
    assert "kitbox recreate" in kitbox("run", "-t", "mine", box.name, status=125).err
    assert "kitbox recreate" not in kitbox("run", "--offline", box.name, status=125).err
    kitbox("recreate", box.name, "-t", "mine", "--hide", "second")
    kitbox("recreate", box.name)
    assert box.sh("cat ~/note first second").out == "saved\n"
    assert "--without-template" in kitbox("recreate", box.name, debian, status=2).err
    assert "--memory is a size" in kitbox("recreate", box.name, "-m", "1", status=1).err

    kitbox("template", "rm", "mine")
    assert "mine is gone" in kitbox("recreate", box.name, status=1).err and not resolver.queries
    kitbox("recreate", box.name, "--without-template")
    box.sh("test ! -e ~/note")


def test_a_default_name_does_not_replace_the_template_of_another_folder(kitbox):
    def make(client):
        kitbox("create", "--name", "api", *kitbox.options(), "host", kitbox.home / client)
        kitbox("exec", "api", "sh", "-c", f"echo {client} >~/note")

    def templates():
        return kitbox("template", "ls", "--json").json()

    kitbox.use_empty_store()
    for client in "ab":
        kitbox.mkdir(kitbox.home / client)
    for _ in range(2):
        make("a")
        kitbox("save", "api")
        kitbox("rm", "api")
    before = templates()
    make("b")
    refusal = kitbox("save", "api", status=1).err
    assert str(kitbox.home / "a") in refusal and "kitbox save api api:latest" in refusal and templates() == before
    kitbox("save", "api", "api:latest")
    kitbox("save", "api")
    assert templates() != before
