"""What layers become on disk, and what a sandbox then sees."""

import gzip
import os
import shutil
import stat
import struct
import subprocess
import tarfile

import pytest

from world import oci, places
from world.mock_registry import MockRegistry
from world.oci import Entry

EVERYONE = pytest.mark.accounts("root", "user", "nosubid")
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def hard_link(target):
    return Entry(type=tarfile.LNKTYPE, target=target)


def member(name, xattrs=None, **fields):
    info = tarfile.TarInfo(name)
    info.pax_headers = {f"SCHILY.xattr.{key}": value for key, value in (xattrs or {}).items()}
    for key, value in fields.items():
        setattr(info, key, value)
    return info


def headers(*members, format=tarfile.PAX_FORMAT):
    return b"".join(each.tobuf(format) for each in members)


def plain(archive):
    return oci.Layer(archive, oci.digest(archive), oci.MEDIA + "layer.v1.tar")


@pytest.fixture
def unpack(kitbox, tmp_path):
    """Pulls one layer. Returns its files, or the message when it is meant to fail."""
    def run(layer, status=0):
        kitbox.use_empty_store()
        result = kitbox("kit", "pull", "-q", oci.write_image(tmp_path / "layout", [layer]), status=status)
        layers = list(kitbox.state.glob("images/v1/layers/*/*/fs"))
        assert len(layers) == (status == 0) and not list(kitbox.state.glob("images/v1/tmp/*"))
        return result.err if status else layers[0]

    return run


def host_id(kitbox, inside):
    if kitbox.uid == 0:
        return 0x6b620000 + inside
    if not kitbox.account.subids or inside == 1000:
        return kitbox.uid
    return kitbox.account.subids + inside - (inside > 1000)


@EVERYONE
def test_owners_modes_and_kinds(kitbox, unpack):
    expected = {
        ".": (0, "drwxr-xr-x"), "home": (0, "drwxr-xr-x"), "home/agent": (1000, "drwx------"),
        "locked": (7, "dr-x--S---"), "locked/file": (0, "----------"), "sudo": (0, "-rwsr-xr-x"),
        "owned": (65535, "-rwsr-sr-x"), "far": (65534, "-rwxr-xr-x"), "link": (0, "lrwxrwxrwx"),
        "fifo": (5, "prw-rw-rw-"), "twin": (0, "-rwsr-xr-x"), "gone": (0, "c---------"),
    }
    root = unpack({
        "./": oci.folder(0o700, 5), "home/agent": oci.folder(0o700, 1000),
        "locked": oci.folder(0o2500, 7), "locked/file": Entry("x", 0),
        "sudo": Entry("x", 0o4755), "owned": Entry("x", 0o6755, 65535), "far": Entry("x", 0o6755, 1 << 30),
        "link": oci.symlink("/absent"), "fifo": Entry(mode=0o666, owner=5, type=tarfile.FIFOTYPE),
        "twin": hard_link("./sudo"), ".wh.gone": "",
        "null": Entry(type=tarfile.CHRTYPE), "disk": Entry(type=tarfile.BLKTYPE), "disk2": hard_link("disk"),
    })
    found = {str(path.relative_to(root)): path.lstat() for path in [root, *root.rglob("*")]}
    assert {name: (st.st_uid, st.st_gid, stat.filemode(st.st_mode)) for name, st in found.items()} == {
        name: (host_id(kitbox, owner), host_id(kitbox, owner), mode) for name, (owner, mode) in expected.items()}
    assert found["twin"].st_ino == found["sudo"].st_ino and found["gone"].st_rdev == 0
    assert (root.parent.stat().st_uid, stat.S_IMODE(root.parent.stat().st_mode)) == (kitbox.uid, 0o700)


@EVERYONE
def test_only_harmless_xattrs_survive(unpack):
    hostile = {"user.overlay.opaque": "y", "user.overlay.redirect": "/etc", "trusted.overlay.opaque": "y",
               "user.virtiofs.trusted.overlay.opaque": "y", "security.selinux": "x", "user.note": "kept"}
    root = unpack(plain(headers(
        member("folder", hostile, type=tarfile.DIRTYPE), member("file", hostile, mode=0o444),
        member("ping", {"security.capability": NET_RAW.decode()}, uid=3), member("opaque/.wh..wh..opq"))))
    assert os.listxattr(root / "folder") == os.listxattr(root / "file") == ["user.note"]
    assert os.getxattr(root / "ping", "security.capability")[4:20] == NET_RAW[4:]
    assert (os.getxattr(root / "opaque", "user.overlay.opaque"), os.listdir(root / "opaque")) == (b"y", [])


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
def test_names_and_times_arrive_unchanged(unpack, format):
    names = ["caf\u00e9", "cafe\u0301", os.fsdecode(b"latin-\xe9"), "line\nbreak", "._resource", "é" * 120]
    links = [member(f"link{n}", type=tarfile.SYMTYPE, linkname=name) for n, name in enumerate(names)]
    files = [member(f"folder/{name}", mtime=1234567890, uname="jos\u00e9") for name in names]
    root = unpack(plain(headers(member("folder", type=tarfile.DIRTYPE, mtime=86400), *files, *links, format=format)))
    assert {path.name: path.stat().st_mtime for path in (root / "folder").iterdir()} == dict.fromkeys(names, 1234567890)
    assert [os.readlink(root / link.name) for link in links] == names
    assert (root / "folder").stat().st_mtime == 86400


def test_sparse_files_joined_gzip_members_and_empty_layers(unpack, tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.seek(1 << 20)
        file.write(b"middle")
        file.truncate(3 << 20)
    archive = subprocess.check_output(["tar", "-C", tmp_path, "--sparse", "-c", "sparse"])
    blob = b"".join(gzip.compress(archive[at:at + 700]) for at in range(0, len(archive), 700))
    assert (unpack(oci.Layer(blob, oci.digest(archive))) / "sparse").read_bytes() == (tmp_path / "sparse").read_bytes()
    for empty in (b"", bytes(1024)):
        assert os.listdir(unpack(plain(empty))) == []


@EVERYONE
def test_no_entry_lands_outside_its_layer(unpack, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    outside.chmod(0o777)
    (outside / "victim").write_text("safe")
    (outside / "victim").chmod(0o666)
    root = unpack({
        "absolute": oci.symlink(str(outside)), "absolute/a": "x",
        "relative": oci.symlink("../" * 20 + str(outside)), "relative/b": "x",
        f"{outside}/c": "x", "absolute/.wh.victim": "",
        "swap": oci.symlink(f"{outside}/victim"), "./swap": "x", "stolen": hard_link(f"{outside}/d"),
    })
    assert sorted(os.listdir(root / outside.relative_to("/"))) == ["a", "b", "c", "victim"]
    assert os.listdir(outside) == ["victim"]
    assert ((outside / "victim").read_text(), (outside / "victim").stat().st_nlink) == ("safe", 1)


GOOD = oci.layer({"file": "x" * 5000})


@pytest.mark.parametrize("layer, message", [
    ({"a/../../escape": "x"}, "outside the layer"),
    ({"link": hard_link("../../inventory")}, "outside the layer"),
    ({"folder": oci.folder(), "link": hard_link("folder")}, "not a file"),
    ({"file": "x", "file/child": "x"}, "/file is not a folder"),
    ({"a": oci.symlink("b"), "b": oci.symlink("a"), "a/file": "x"}, "limit of 40 symbolic links"),
    ({"folder/.wh...": ""}, "names nothing"),
    ({".": oci.symlink("/")}, "must be a folder"),
    ({"\033[2J/../../x": ""}, r"\x1b[2J"),
    ({"d/" * 300 + "file": ""}, "limit of 256 levels"),
    (plain(headers(member("bomb", size=1 << 40))), "expands past the limit"),
    (plain(b"not a tar archive" * 100), "not a valid tar"),
    (plain(gzip.decompress(GOOD.blob)[:2000]), "not a valid tar"),
    (oci.Layer(GOOD.blob[:-4], GOOD.diff_id), "ends early"),
    (oci.Layer(GOOD.blob[:-8] + bytes(8), GOOD.diff_id), "gzip data is damaged"),
    (oci.Layer(GOOD.blob, GOOD.diff_id, oci.MEDIA + "layer.v1.tar+gzip+encrypted"), "only tar"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_layer_is_refused(unpack, layer, message):
    assert message in unpack(layer, status=1)


@EVERYONE
def test_a_failed_layer_with_foreign_owners_is_removed(unpack):
    layer = oci.layer({"locked": oci.folder(0, 7), "locked/file": Entry("x", 0, 8)})
    assert "diff_ids" in unpack(oci.Layer(layer.blob, GOOD.diff_id), status=1)


def workload(tmp_path, *layers):
    declared = oci.descriptor(kind="workload")
    return oci.write_kit(tmp_path / "base", "base", declared, [oci.debian_layer(), *layers], oci.DEBIAN_CONFIG)


def mixin(tmp_path, *layers):
    return oci.write_kit(tmp_path / "tool", "tool", oci.descriptor(), layers)


@EVERYONE
def test_a_sandbox_sees_the_layers_merged(kitbox, tmp_path):
    lower = {"opt/gone": "", "opt/opaque/old": "", "opt/redone/old": "", "opt/source": "shared", "opt/twice": "first"}
    twice = oci.layer({"opt/twice": "last"})
    upper = {"opt/.wh.gone": "", "opt/opaque/new": "", "opt/opaque/.wh..wh..opq": "",
             "opt/.wh.redone": "", "opt/redone/new": "", "opt/link": hard_link("opt/source")}
    implicit = {"tmp/from-mixin": "", "home/agent/.config/tool": ""}
    script = "cd /opt; find * ! -type d | sort | xargs; cat link twice; echo; stat -c '%a %U' /tmp /home/agent"
    result = kitbox.run("bash", "-ec", script + "; touch /tmp/new ~/new",
                        workload=workload(tmp_path, lower, twice, upper, twice), kits=[mixin(tmp_path, implicit)])
    files, content, tmp, home = result.out.splitlines()
    assert (files, content) == ("link opaque/new redone/new source twice", "sharedlast")
    assert tmp.startswith("1777 ") and home.endswith(" agent")


def test_a_hard_link_to_nothing_is_refused(kitbox, tmp_path):
    result = kitbox.run("true", workload=workload(tmp_path, {"opt/link": hard_link("absent")}), status=125)
    assert "/opt/link in the image is a hard link to a file that no layer holds" in result.err


@EVERYONE
def test_the_image_user_is_found_in_a_file_that_only_its_root_can_read(kitbox, tmp_path):
    accounts = {"etc/passwd": oci.symlink("../opt/passwd"),
                "opt/passwd": Entry("root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n", mode=0o600)}
    assert kitbox.run("printenv", "HOME", workload=workload(tmp_path, accounts)).out == "/tmp\n"


def test_a_mixin_cannot_hide_the_links_of_host(kitbox, tmp_path):
    assert kitbox.run("/bin/tool", kits=[mixin(tmp_path, {"usr/bin/tool": oci.program("#!/bin/sh\necho ok")})]).out
    assert "link's target, usr/bin" in kitbox.run("true", kits=[mixin(tmp_path, {"bin/tool": ""})], status=125).err


def test_kits_that_ship_the_same_file_are_refused(kitbox, tmp_path):
    base = workload(tmp_path)
    kitbox.run("test", "-e", "/usr/bin/tool", workload=base, kits=[mixin(tmp_path, {"usr/bin/tool": ""})])
    for path, words in {"usr/bin/bash": "replaces /usr/bin/bash", "bin/tool": "link's target, usr/bin"}.items():
        tool = mixin(tmp_path, {path: ""})
        result = kitbox("create", *kitbox.options([tool]), base, ".", status=2)
        assert words in result.err and base in result.err and tool in result.err
    assert kitbox("ls", "-q").out == ""


def test_a_cached_run_needs_neither_the_network_nor_the_helper(kitbox, origins, tmp_path):
    kitbox.use_empty_store()
    mock = MockRegistry(origins)
    tool = mock.add_kit(oci.descriptor(), [{"opt/tool": "first"}])

    def run(policy, **how):
        return kitbox.run("cat", "/opt/tool", kits=[tool], options=["--pull", policy], **how)

    assert "pulling is off" in run("never", status=125).err and mock.origin.connections == 0
    assert run("missing").out == "first"
    mock.add_kit(oci.descriptor(), [{"opt/tool": "second"}])
    mock.origin.requests.clear()

    programs = shutil.copytree(places.PROGRAMS, tmp_path / "bin", ignore=lambda _, names: [
        name for name in names if name == "kitbox-image" or "." in name or not name.startswith("kitbox")])
    for policy in ("missing", "never"):
        assert kitbox.host(programs / "kitbox", "run", "--rm", "--pull", policy, *kitbox.options([tool]), "host", ".",
                           "--", "cat", "/opt/tool").out == "first"
    shutil.rmtree(kitbox.state / "images/v1/layers")
    assert run("missing").out == "first", "the kept blobs are enough to unpack again"
    assert mock.origin.requests == []
    assert run("always").out == "second"
