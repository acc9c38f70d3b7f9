"""A fork starts from all that its source has, and from then on neither sees what the other does."""

import os
import random
import subprocess

import pytest

from world import credentials, oci
from world.kitbox import Sandbox
from world.network import wait_for
from world.scarce import leave_free, small_disk
from world.tracer import trace

SEED = os.environ.get("KITBOX_FAULT_SEED", "1")
SCALE = float(os.environ.get("KITBOX_FAULT_SCALE", "0.1"))
PLACES = "~ /data ."  # in the root, a volume and the workspace
EVERY_ACCOUNT = pytest.mark.accounts("root", "user", "nosubid")
SLOW_ACCOUNTS = pytest.mark.accounts(*(["root", "user"] if SCALE >= 1 else ["user"]))  # both under `make faults`


def kit_with_state(kitbox):
    hooks = {"install": [{"command": ["sh", "-c", "echo once >>~/installed"], "user": "agent"}]}
    return kitbox.mixin(oci.descriptor(oci.capability("volume@1", {"path": "/data"}),
                                       oci.capability("lifecycle@1", hooks)))


def fork(box, *names):
    assert box.kitbox("fork", box.name, *names).out.split() == list(names)
    return [Sandbox(box.kitbox, name) for name in names]


def note(box, word):
    box.sh(f"for place in {PLACES}; do echo {word} >>$place/notes; done")


def notes(box):
    """What all three places hold."""
    lines = box.sh(f"for place in {PLACES}; do echo $(cat $place/notes); done").out.splitlines()
    assert len(set(lines)) == 1, lines
    return lines[0]


def frozen_layers(kitbox):
    return list(kitbox.state.glob("frozen-v1/*"))


def usage(kitbox):
    return {row.get("name", row["kind"]): row["bytes"] for row in kitbox("df", "--json").json()["usage"]}


@EVERY_ACCOUNT
def test_forks_start_alike_go_their_own_ways_and_outlive_their_source(kitbox):
    kitbox.write("deleted", "")
    source = kitbox.create(name="source", kits=[kit_with_state(kitbox)], options=["--private", "-e", "MODE=on"])
    note(source, "before")
    source.sh("rm deleted; chmod 710 .; head -c 8M /dev/zero >~/large")
    one, two = fork(source, "one", "two")
    # A VM's root is a disk, which is copied.
    if kitbox.isolation == "ns":
        assert usage(kitbox)["shared by forks"] > 8 << 20 > 8 * usage(kitbox)["one"]

    for box in (source, one, two):
        note(box, box.name)
    assert [notes(box) for box in (source, one, two)] == ["before source", "before one", "before two"]
    identity = kitbox("inspect", "one", "--json").json()["id"]
    assert one.sh("echo $(cat ~/installed /etc/hostname) $HOSTNAME $SANDBOX_NAME $SANDBOX_ID $MODE * "
                  "$(stat -c %a .)").out == f"once one one one {identity} on notes 710\n"
    assert os.listdir(kitbox.workspace) == ["deleted"]

    kitbox("rm", "-f", "source", "two")
    kitbox("prune")
    kitbox("stop", "one")
    assert notes(one) == "before one"
    assert usage(kitbox)["one"] > 8 << 20
    kitbox("recreate", "one", "--yes")
    assert one.sh("cat notes /data/notes; ls ~/notes ~/large 2>/dev/null || true").out == "before\none\n" * 2
    assert usage(kitbox)["one"] < (1 << 20 if kitbox.isolation == "ns" else 8 << 20)
    kitbox("rm", "-f", "one")
    assert frozen_layers(kitbox) == []


@EVERY_ACCOUNT
@pytest.mark.ns_only("a VM's root is copied, not frozen")
def test_folders_of_a_forked_root_are_renamed_with_the_callers_rights(kitbox):
    source = kitbox.create()
    source.sh("mkdir -p ~/own/deep ~/mixed/deep; echo kept | tee ~/own/deep/file ~/mixed/deep/file")
    has_root = kitbox.account.name != "nosubid"
    if has_root:
        kitbox("exec", "-u", "root", source.name, "chown", "7:8", source.sh("echo ~/mixed/deep").out.strip())
    [one] = fork(source, "one")
    home = one.sh("echo ~").out.strip()
    rename = ["/usr/bin/python3", "-c", "import os, sys; os.rename(*sys.argv[1:])"]
    one.exec(*rename, f"{home}/own", f"{home}/moved")
    assert one.sh("cat ~/moved/deep/file; test ! -e ~/own").out == source.sh("cat ~/own/deep/file").out == "kept\n"
    if has_root:
        assert "cross-device" in one.exec(*rename, f"{home}/mixed", f"{home}/roots", status=1).err
        kitbox("exec", "-u", "root", "one", *rename, f"{home}/mixed", f"{home}/roots")
        assert one.sh("cd ~/roots; stat -c %U .; stat -c %u:%g deep; cat deep/file").out == "agent\n7:8\nkept\n"


def test_a_fork_has_a_root_of_its_own_that_takes_little_room(kitbox):
    source = kitbox.create(name="source", kits=[kit_with_state(kitbox)], options=["--private"])
    note(source, "before")
    [one] = fork(source, "one")
    assert usage(kitbox)["one"] < 64 << 20
    note(one, "one")
    assert (notes(source), notes(one)) == ("before", "before one")
    assert one.sh("cat ~/installed /etc/hostname").out == "once\none\n"


@SLOW_ACCOUNTS
def test_owners_links_and_holes_are_kept_and_a_template_of_a_fork_is_whole(kitbox, debian):
    source = kitbox.create(debian, name="source", kits=[kit_with_state(kitbox)])
    make = """rm /etc/debian_version; for place in /opt /data; do cd $place; mkdir -m 700 closed; echo text >closed/file
        ln closed/file hard; ln -s /nowhere soft; mkfifo pipe; truncate -s 1G holes; touch $'\\xff\\n'
        chown -R 5:6 closed; done; rm /opt/holes /opt/pipe"""
    look = "find /opt /data -printf '%p %y %m %U %G %n %s %b %l %T@\\n' | sort; cat /data/hard"
    kitbox("exec", "-u", "root", "source", "bash", "-ec", make)
    before = kitbox("exec", "-u", "root", "source", "bash", "-ec", f"sync; {look}").out
    source_ca = source.sh("sed -n 3p /usr/local/share/ca-certificates/proxy-ca.crt").out.strip()
    assert source_ca in source.sh("cat /etc/ssl/certs/ca-certificates.crt").out

    [one] = fork(source, "one")
    assert kitbox("exec", "-u", "root", "one", "bash", "-ec", f"sync; {look}").out == before
    assert one.sh(f"grep -rlF {source_ca} /etc/ssl/certs /etc/kitbox.d /usr/local/share", status=1).out == ""
    kitbox("save", "one", "saved")
    assert kitbox.run("sh", "-c", "cat /opt/hard /etc/debian_version", workload=debian, options=["--template", "saved"],
                      status=1).out == "text\n"


def test_rules_and_keys_come_along_and_a_login_does_not(kitbox, origins):
    api = origins.http("api.test")
    origins.http("extra.test")
    origins.http("denied.test")
    kit = credentials.credential_kit(kitbox, ["api.test"], credentials.bearer_key())
    kitbox.set_secret("github", "made-up-for-all")
    kitbox("secret", "set", "github", "--sandbox", "source", input="made-up-for-source")
    source = kitbox.create(name="source", kits=[kit], options=["--allow-host", "extra.test"])
    login = '{"format": 1, "source": "file", "value": {}}'
    kitbox.write(kitbox.state / "secrets/claude@source.login", login, 0o600)

    assert "kitbox secret share claude --sandbox source" in kitbox("fork", "source", "one").err
    assert {each[:3] for each in credentials.stored(kitbox) if each[1] == "one"} == {("github", "one", "key")}
    kitbox("rm", source.name)
    sent = []
    answer = api.handler
    api.handler = lambda request: sent.append(request.headers["Authorization"]) or answer(request)
    script = """for host in api extra denied; do
        curl -so /dev/null -w '%{http_code} ' -H "Authorization: Bearer $TOKEN" https://$host.test/ || true; done"""
    assert [code == "200" for code in Sandbox(kitbox, "one").sh(script).out.split()] == [True, True, False]
    assert sent == ["Bearer made-up-for-source"]


def test_a_key_in_the_keyring_outlasts_the_source(kitbox, origins):
    credentials.start_keyring(kitbox)
    origins.http("api.test")
    kitbox("secret", "set", "github", "--sandbox", "source", input="made-up-for-source")
    kit = credentials.credential_kit(kitbox, ["api.test"], credentials.bearer_key())
    [one] = fork(kitbox.create(name="source", kits=[kit]), "one")
    kitbox("rm", "source")
    assert credentials.stored(kitbox) == [("github", "one", "key", "keyring")]
    one.sh('test -n "$TOKEN"; curl -fsS -H "Authorization: Bearer $TOKEN" https://api.test/')


def test_what_a_kit_names_after_the_sandbox_follows_the_fork(kitbox):
    name = "${{ kit.env.SANDBOX_NAME }}"
    lifecycle = {"install": [{"command": ["sh", "-c", f"echo {name} >>~/installed"], "user": "agent"}],
                 "files": [{"path": "/home/agent/name", "content": name + "\n"}]}
    kit = kitbox.mixin(oci.descriptor(oci.capability("volume@1", {"path": f"/data/{name}"}),
                                      oci.capability("lifecycle@1", lifecycle)))
    source = kitbox.create(name="source", kits=[kit])
    source.sh("echo kept >/data/source/file")
    [one] = fork(source, "one")
    result = one.sh("cat ~/installed ~/name /data/one/file")
    assert (result.out, result.err) == ("source\none\nkept\n", "")


def test_a_shared_folder_is_named_and_host_ports_do_not_collide(kitbox):
    source = kitbox.create(name="source", options=["-p", "8320:80"])
    said = kitbox("fork", "source", "one").err
    assert f"all write to the same {kitbox.workspace}" in said and "keeps its host ports" in said
    source.sh("touch from-source")
    assert Sandbox(kitbox, "one").sh("ls").out == "from-source\n"
    ports = [kitbox("inspect", name, "--json").json()["ports"][0]["hostPort"] for name in ("source", "one")]
    assert ports[0] == 8320 and ports[1] not in (0, 8320)


def test_a_fork_of_a_clone_has_its_own_commits(kitbox):
    commit = "git -c user.name=a -c user.email=a@b.test commit -q --allow-empty -m"
    kitbox.host("sh", "-ec", f"git init -qb main; {commit} first")
    source = kitbox.create(name="source", options=["--clone"])
    source.sh(f"{commit} second; touch untracked")
    [one] = fork(source, "one")
    one.sh(f"rm untracked; {commit} third")
    assert source.sh("git log --format=%s; ls").out.split() == ["second", "first", "untracked"]
    kitbox("fetch", "one")
    assert kitbox.host("git", "log", "--format=%s", "sandbox-one/main").out.split() == ["third", "second", "first"]


def test_a_source_at_work_and_names_in_use_are_refused(kitbox):
    kit = kit_with_state(kitbox)
    kitbox("rm", kitbox.create(name="gone", kits=[kit]).name)
    kitbox("secret", "set", "github", "--sandbox", "awaited", input="made-up")
    source = kitbox.create(name="source")
    for names, status, words in [(["one", "source"], 1, "'source' exists"), (["one", "one"], 1, "twice"),
                                 (["one", "a/b"], 1, "no sandbox name"), (["gone"], 2, "kitbox volume rm gone"),
                                 (["awaited"], 2, "secrets are stored")]:
        assert words in kitbox("fork", "source", *names, status=status).err

    command = kitbox.start("exec", "-i", "source", "sh", "-c", "echo begun; cat")
    assert command.stdout.readline() == b"begun\n"
    assert "kitbox stop source" in kitbox("fork", "source", "one", status=2).err
    assert command.communicate(b"undisturbed", 30)[0] == b"undisturbed"
    assert kitbox("ls", "-q").out == "source\n"
    fork(source, "one")


# Each makes a different kind of entry in an upper layer. Few names are used, so that they meet.
CHANGES = ["rm -rf {0}", "rm -rf {0}; mkdir -p {0}", "mkdir -p {0}", "echo {2} >>{0}", "rm -rf {0}; echo {2} >{0}",
           "rm -rf {0}; ln -s {2} {0}", "mv -T {0} {1}", "chmod 7{3}0 {0}", "mkdir -p {0}; echo {2} >{0}/a"]


@SLOW_ACCOUNTS
def test_a_long_line_of_forks_shows_what_the_changes_give_in_a_plain_folder(kitbox, registry):
    files = {f"tree/{path}": path for path in ("a/a/a", "a/b", "b/a", "b/b/a", "c")}
    for path, text in files.items():
        kitbox.write(path, text)
    folders = {f"opt/{name}": oci.folder(owner=1000) for name in ("tree", "tree/a", "tree/a/a", "tree/b", "tree/b/b")}
    entries = {f"opt/{path}": oci.Entry(text, owner=1000) for path, text in files.items()}
    layer = {"opt": oci.folder(), **folders, **entries}
    box = kitbox.create(name="f0", kits=[registry.push_kit("tree:1", oci.descriptor(), [layer])], options=["--private"])
    kitbox.host("cp", "-a", "tree", kitbox.home / "model")
    chance = random.Random(f"{SEED} {kitbox.account.uid}")
    look = "find . -printf '%p %y %m %l\\n' | sort; grep -r '' . | sort"
    for number in range(1, 36 if SCALE >= 1 else 20):
        paths = [["/".join(chance.choices("abc", k=chance.randint(1, 3))) for _ in range(2)] for _ in range(6)]
        changes = "; ".join(chance.choice(CHANGES).format(*pair, number, chance.choice("057")) for pair in paths)
        script = f"set +e; {{ {changes}; }} 2>/dev/null; {look}; true"
        expected = kitbox.host("bash", "-c", script, cwd=kitbox.home / "model").out
        assert box.sh(f"(cd /opt/tree; {script}); cd tree; {script}").out == expected * 2, number
        [following] = fork(box, f"f{number}")
        kitbox("rm", "-f", box.name)
        box = following
    assert len(frozen_layers(kitbox)) < 16


def source_with_everything(kitbox):
    kitbox("secret", "set", "github", "--sandbox", "source", input="made-up")
    source = kitbox.create(name="source", kits=[kit_with_state(kitbox)], options=["--private"])
    note(source, "kept")
    return source


def check_and_remove_forks(source):
    """Both forks exist whole or neither does, and nothing is left of them afterwards."""
    kitbox = source.kitbox

    def is_settled():
        # The process that copies may outlive a killed command by a moment.
        names = kitbox("ls", "-q").out.split()
        return len(names) == len(list(kitbox.state.glob("sandboxes/*"))) and len(names) != 2

    assert notes(source) == "kept"
    wait_for(is_settled, "the unfinished forks to go")
    forks = sorted(set(kitbox("ls", "-q").out.split()) - {"source"})
    assert forks in ([], ["one", "two"])
    assert {owner for _, owner, _, _ in credentials.stored(kitbox)} == {"source", *forks}
    for name in forks:
        assert notes(Sandbox(kitbox, name)) == "kept"
        kitbox("rm", "-f", name)
        kitbox("volume", "rm", name)
    assert len(list(kitbox.state.glob("volumes/*"))) == 1
    named = {name for stack in kitbox.state.glob("sandboxes/*/*/stack-v1") for name in stack.read_text().split()}
    assert {layer.name for layer in frozen_layers(kitbox)} == named
    kitbox("stop", "source")
    return bool(forks)


@pytest.mark.ns_only("each point takes several starts")
def test_a_kill_at_any_point_loses_nothing_and_leaves_no_half_made_fork(kitbox):
    source = source_with_everything(kitbox)
    command = ["fork", "source", "one", "two"]
    kitbox("stop", "source")
    rehearsal = trace(kitbox, command, "kitbox")
    assert check_and_remove_forks(source)
    points = [point for point in rehearsal.points if point.call != "openat"]
    outcomes = set()
    for point in random.Random(SEED).sample(points, min(len(points), round(100 * SCALE))):
        run = trace(kitbox, command, "kitbox", point)
        print(point, run.killed, run.status, run.err)
        outcomes.add((run.killed, check_and_remove_forks(source)))
    assert (True, False) in outcomes


@pytest.mark.ns_only("each try takes several starts")
def test_a_full_disk_is_named_and_leaves_no_half_made_fork(kitbox):
    disk = small_disk(kitbox, 48, inodes=4000)
    kitbox.use_empty_store(disk)
    kitbox.env["KITBOX_DISK_RESERVE"] = "0"
    source = source_with_everything(kitbox)
    kitbox("stop", "source")
    statuses = set()
    for blocks in [0, *random.Random(SEED).sample(range(1, 50), min(49, round(30 * SCALE))), 500]:
        leave_free(disk, 4)
        with (disk.parent / "filler").open("ab") as filler:
            subprocess.run(["sync", "-f", disk], check=True)
            while (excess := os.statvfs(disk).f_bavail - blocks) > 0:
                os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, max(1, excess - 8) * 4096)
        run = kitbox("fork", "source", "one", "two", status=None)
        assert run.status == 0 or (run.status == 1 and "No space left" in run.err), run
        (disk.parent / "filler").unlink()
        subprocess.run(["sync", "-f", disk], check=True)
        assert check_and_remove_forks(source) == (run.status == 0)
        statuses.add(run.status)
    assert statuses == {0, 1}
