"""`kitbox secret`, with no sandbox running."""

import json
import signal
import termios

import pytest

from world.credentials import places_holding, start_keyring, stored

pytestmark = pytest.mark.no_sandbox
SECRET = "made-up-Secret-1"


def value_of(kitbox, name="github.key"):
    return json.loads((kitbox.state / "secrets" / name).read_text())["value"]


@pytest.mark.parametrize("text", [SECRET, f"{SECRET}\n", f"\ufeff{SECRET}\r\n", f" {SECRET}\n\n"])
def test_a_value_is_stored_clean_and_private(kitbox, text):
    result = kitbox("secret", "set", "github", input=text)
    assert value_of(kitbox) == SECRET
    assert (kitbox.state / "secrets/github.key").stat().st_mode & 0o777 == 0o600
    assert (kitbox.state / "secrets").stat().st_mode & 0o777 == 0o700
    assert SECRET not in result.out + result.err + kitbox("secret", "ls").out


@pytest.mark.parametrize("text, cause", [
    ("\n", "empty"),
    (f"{SECRET}\r\nX-Other: 1", "more than one line"),
    (f"{SECRET}\x1b", "printable"),
    (f"{SECRET}\u200b", "printable"),
    (SECRET.encode("utf-16"), "UTF-16"),
    (SECRET * 1100, "limit"),
    (SECRET * 3000, "limit"),
], ids=range(7))
def test_a_bad_value_is_refused_and_the_old_one_stays(kitbox, text, cause):
    kitbox.set_secret("github", "old")
    result = kitbox("secret", "set", "github", input=text, status=1)
    assert cause in result.err and SECRET not in result.err
    assert value_of(kitbox) == "old"


@pytest.mark.parametrize("args, cause", [
    (["github", SECRET], "visible to every user"),
    ([SECRET], "lower-case"),
    (["../up"], "lower-case"),
    (["github", "--sandbox", "a/b"], "not the name of a sandbox"),
    (["github", "--command", f"echo {SECRET}; exit 3"], "status 3"),
    (["github", "--command", "true"], "empty"),
    (["github", "--command", "yes"], "limit"),
    (["github", "--command", "echo x", "--every", "0"], "--every"),
    (["github", "--login", "--command", "echo x"], "only one"),
    (["github", "--store", "keyring"], "no desktop keyring"),
])
def test_bad_usage_stores_and_repeats_nothing(kitbox, args, cause):
    result = kitbox("secret", "set", *args, input="value", status=1)
    assert cause in result.err and SECRET not in result.err
    assert stored(kitbox) == []


def test_the_prompt_shows_nothing_and_takes_a_long_value(kitbox):
    terminal = kitbox.terminal("secret", "set", "github")
    terminal.expect("Secret for github: ")
    terminal.send("wrong\x15" + SECRET * 300 + "x\x7f\r")
    assert terminal.wait() == 0
    assert SECRET not in terminal.output
    assert value_of(kitbox) == SECRET * 300


def test_an_interrupted_prompt_turns_echo_back_on(kitbox):
    terminal = kitbox.terminal("secret", "set", "github")
    terminal.expect("Secret for github: ")
    terminal.send("half\x03")
    assert terminal.wait() == -signal.SIGINT
    assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    assert stored(kitbox) == []


def test_scopes_are_listed_and_removed_apart(kitbox):
    kitbox.set_secret("github", SECRET)
    kitbox("secret", "set", "github", "--sandbox", "box.1", "--command", "echo x")
    assert stored(kitbox) == [("github", None, "key", "file"), ("github", "box.1", "key", "command")]
    kitbox("secret", "rm", "github")
    assert stored(kitbox) == [("github", "box.1", "key", "command")]
    assert "no such secret" in kitbox("secret", "rm", "github", status=1).err
    assert places_holding(kitbox, SECRET) == set()


def test_a_damaged_record_is_replaced_but_a_newer_one_is_kept(kitbox):
    kitbox.set_secret("github", "old")
    record = kitbox.state / "secrets/github.key"
    record.write_text('{"format": 1, "value": "' + SECRET)
    listed = kitbox("secret", "ls")
    assert "damaged" in listed.err and SECRET not in listed.err
    kitbox.set_secret("github", "new")
    assert value_of(kitbox) == "new"
    record.write_text('{"format": 2}')
    assert "upgrade kitbox" in kitbox("secret", "set", "github", input="x", status=1).err
    assert record.read_text() == '{"format": 2}'


def test_the_keyring_holds_the_value_where_there_is_one(kitbox):
    def items():
        reply = kitbox.host("dbus-send", "--print-reply", "--dest=org.freedesktop.secrets",
                            "/org/freedesktop/secrets/collection/login", "org.freedesktop.DBus.Properties.Get",
                            "string:org.freedesktop.Secret.Collection", "string:Items")
        return reply.out.count("object path")

    start_keyring(kitbox)
    kitbox.set_secret("github", "old")
    kitbox.set_secret("github", SECRET)
    kitbox("secret", "set", "other", "--store", "file", input="x")
    assert stored(kitbox) == [("github", None, "key", "keyring"), ("other", None, "key", "file")]
    assert items() == 1
    assert places_holding(kitbox, SECRET) == set()
    kitbox("secret", "rm", "github")
    assert items() == 0
