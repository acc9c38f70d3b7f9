"""Escape sequences that reach beyond the screen never get to the user's terminal."""

import pytest

HARMLESS = ["\033[1;31m", "\033[?1049l", "\033[6n", "\033[18t", "\033(B", "\033]0;ti’tle\a", "\033]11;?\033\\",
            "\033]8;;https://a.test/\033\\", "\033]9;done\a", "\033]9;4;1;50\a", "\033P0;1q#0~~\033\\", "é”😀"]
CLIPBOARD = ["\033]52;c;bWFkZS11cA==\a", "\033]52;c;?\033\\", "\033]052;c;?\a", "\033]52;c;" + "A" * 100_000 + "\a",
             "\033Ptmux;\033\033]52;c;?\a\033\\", "\033]5\0002;c;?\a", "\033]5522;type=read\033\\"]
OTHERS = ["\033[21t", "\033[021;0t", "\033[5i", "\033]1337;File=:eA==\a", "\033_Ga=T,t=f;L2V0Yy9ob3N0cw==\033\\",
          "\033P@kitty-cmd{}\033\\", "\033P1000p\033\\", "\033]9;7;calc\a", "\033%@", "\005", "\u009d",
          "\033]0;a\u009c\u009d52;c;?\a", "\033[1;1;1;1;1;1*y", "\033[?3h"]


def write_output(kitbox, sequences):
    kitbox.write("output", "".join(f"<{sequence}>" for sequence in sequences))


@pytest.mark.parametrize("command", [["cat", "output"], ["sh", "-c", "cat output >&2"], ["dd", "status=none", "bs=1",
                                                                                         "if=output"]])
@pytest.mark.parametrize("options", [["-t"], []], ids=["terminal inside", "pipes inside"])
def test_only_what_stays_on_the_screen_is_passed_on(kitbox, options, command):
    write_output(kitbox, [*CLIPBOARD, *HARMLESS, *OTHERS])
    terminal = kitbox.terminal("exec", *options, kitbox.create().name, *command)
    assert terminal.wait() == 0
    expected = "<>" * len(CLIPBOARD) + "".join(f"<{each}>" for each in HARMLESS) + "<>" * len(OTHERS)
    assert expected in terminal.output
    assert "clipboard" in terminal.output.partition(expected)[2]


def test_a_pipe_gets_every_byte_and_so_does_a_terminal_whose_user_asks(kitbox):
    write_output(kitbox, [*CLIPBOARD, *OTHERS])
    sandbox, written = kitbox.create(), (kitbox.workspace / "output").read_text()
    piped = sandbox.exec("cat", "output")
    assert (piped.out, piped.err) == (written, "")

    kitbox.env["KITBOX_TERMINAL_FILTER"] = "off"
    terminal = kitbox.terminal("exec", sandbox.name, "cat", "output")
    assert terminal.wait() == 0 and written in terminal.output


def test_a_sequence_that_is_never_closed_hides_no_later_line(kitbox):
    terminal = kitbox.terminal("exec", kitbox.create().name, "printf", r"\033]0;open\nnext line\n")
    assert terminal.wait() == 0 and "next line" in terminal.output and "open" not in terminal.output


def test_modes_that_a_command_leaves_on_are_turned_off(kitbox):
    sandbox = kitbox.create()
    on = "\033[?1002;1006;2004h\033[>1u\033[?1049h\033[>1u\033="
    off = "\033[<1u\033[?1049l\033[<1u\033[?1002l\033[?1006l\033[?2004l\033>"
    for written in [on, on + off]:
        kitbox.write("output", written)
        terminal = kitbox.terminal("exec", sandbox.name, "cat", "output")
        assert terminal.wait() == 0 and terminal.output == on + off
