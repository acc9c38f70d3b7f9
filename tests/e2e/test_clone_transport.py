"""How `fetch` reaches the sandbox's git: over the supervisor's connection, with limits on what the sandbox sends."""

import signal

from test_clone import make_clone, on_host


def replace_git(inside, word, script):
    """The sandbox's git runs `script` instead when `word` is among its arguments."""
    inside(f"""mkdir -p /tmp/bin; cat > /tmp/bin/git <<'END'
#!/bin/sh
case " $* " in *" {word} "*) {script};; esac
exec /usr/bin/git "$@"
END
chmod +x /tmp/bin/git""")


def test_a_large_pack_comes_out_of_a_stopped_sandbox_whatever_protocols_git_allows(kitbox):
    inside = make_clone(kitbox)
    head = inside("git config core.compression 0; head -c 20M /dev/urandom > big; commit a; git rev-parse HEAD")
    kitbox("stop", "dev")
    on_host(kitbox, "git config protocol.allow never")
    kitbox("fetch", "dev", env={"GIT_ALLOW_PROTOCOL": "https"})
    assert on_host(kitbox, "git rev-parse sandbox-dev/main") == head
    assert on_host(kitbox, "git cat-file -s sandbox-dev/main:big") == f"{20 << 20}\n"


def test_what_the_sandboxs_git_says_is_printable_and_limited(kitbox):
    inside = make_clone(kitbox)
    inside("commit a")
    replace_git(inside, "upload-pack", r"printf 'no \033[2Jpack\n' >&2; exit 3")
    said = kitbox("fetch", "dev", status=1).err
    assert r"no \x1b[2Jpack" in said and "\x1b" not in said
    for word in ("upload-pack", "for-each-ref"):
        replace_git(inside, word, "yes >&2")
        assert "passed its output limit of 16777216 bytes" in kitbox("fetch", "dev", status=1).err
    replace_git(inside, "upload-pack", r"printf 'a \033[2Jremark\n' >&2")
    said = kitbox("fetch", "dev").err
    assert r"a \x1b[2Jremark" in said and "fetched sandbox-dev/main" in said


def test_an_interrupted_fetch_ends_its_server_and_loses_nothing(kitbox):
    inside = make_clone(kitbox)
    inside("commit a")
    kitbox("fetch", "dev")
    inside("git reset -q --hard HEAD~; commit b")
    replace_git(inside, "upload-pack", "echo $$ > /tmp/server; exec sleep 600")
    fetch = kitbox.start("fetch", "dev")
    server = inside("until test -s /tmp/server; do sleep 0.05; done; cat /tmp/server").strip()
    fetch.send_signal(signal.SIGINT)
    assert fetch.wait(10) == -signal.SIGINT
    inside(f"while test -e /proc/{server}; do sleep 0.05; done; rm /tmp/bin/git")
    assert "is kept as earlier/sandbox-dev/" in kitbox("fetch", "dev").err
    assert sorted(on_host(kitbox, "git log --all --format=%s").split()) == ["a", "b", "first"]


def test_a_fetch_that_needs_no_object_says_nothing_fatal(kitbox):
    inside = make_clone(kitbox)
    inside("commit a; git tag v1")
    # The host's git lingers after it has closed the transport, which gives the sandbox's git time to complain.
    wrapper = kitbox.write(kitbox.home / "bin/git", """#!/bin/sh
/usr/bin/git "$@" || exit
case " $* " in *" fd::3 "*) exec 3>&-; sleep 0.5;; esac
""", 0o755)
    said = kitbox("fetch", "dev", env={"PATH": f"{wrapper.parent}:{kitbox.env['PATH']}"}).err
    assert "fetched sandbox-dev/main" in said and "fatal" not in said
