"""dockerd@1. The `host` workload brings Debian's engine; where only its start matters, a script stands in for it."""

import pytest

from world import oci, places

pytestmark = pytest.mark.isolations("vm")
BOOT_S = 400
SMALL = ["-m", "1g"]
SILENT_ENGINE = "#!/bin/sh\necho started >>/tmp/engine-starts; echo cannot go on; sleep 100\n"


def engine_kit(folder, stem, capabilities, files):
    return oci.write_kit(folder, stem, oci.descriptor(*capabilities), [files])


def startup(script):
    return oci.capability("lifecycle@1", {"startup": [{"command": ["sh", "-c", script]}]})


@pytest.mark.requirement("dockerd@1/elevation-granted", "dockerd@1/engine-before-startup",
                         "dockerd@1/socket-usable-by-image-user", "dockerd@1/daemon-json-honored")
def test_a_container_runs_under_the_same_rules_and_trusts_the_proxy(kitbox, origins, tmp_path):
    site, denied = origins.http("site.test"), origins.http("denied.test")
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["site.test"]}})
    hook = startup("curl -sS --unix-socket /run/docker.sock http://engine/info >/tmp/info")
    kit = engine_kit(tmp_path, "engine", [oci.capability("dockerd@1"), policy, hook],
                     {"etc/docker/daemon.json": '{"labels": ["from=image"], "group": "root"}'})
    box = kitbox.create(kits=[kit], options=SMALL, timeout=BOOT_S)
    kitbox("network", "proxy", box.name, "--inspect")
    info = box.exec("cat", "/tmp/info").json()
    assert (info["Labels"], info["Driver"], info["DockerRootDir"]) == (["from=image"], "overlay2", "/var/lib/docker")

    # The image has no trust store, and curl comes from the sandbox's /usr.
    kitbox.host("sh", "-ec", "mkdir -p image/bin; cp /bin/busybox image/bin; ln -s usr/lib usr/lib64 image; "
                "tar -cf image.tar -C image .")
    script = "/usr/bin/curl -sSv https://site.test/a; ! /bin/busybox wget -qO- http://denied.test/"
    ran = box.sh(f"docker import image.tar local >&2; docker run -v /usr:/usr:ro local /bin/busybox sh -ec '{script}'",
                 timeout=BOOT_S)
    assert ran.out == "ok\n" and site.seen == ["GET /a"] and denied.connections == 0
    assert "issuer:" in ran.err and "kitbox" in ran.err.partition("issuer:")[2].splitlines()[0].lower()

    flushed = kitbox("exec", "-u", "root", box.name, "sh", "-ec", f"""
        iptables -t nat -S | grep -q MASQUERADE; iptables -t nat -F; iptables -F; iptables -P FORWARD ACCEPT
        ip route flush table main; ip route add default dev eth0 via 198.18.0.1 onlink
        for host in site.test {denied.address} {places.HOST_V4}; do busybox wget -Y off -qO- http://$host/ || :; done
    """)
    assert flushed.out == "ok\n" and denied.connections == 0


@pytest.mark.requirement("dockerd@1/storage-private-and-persistent", "dockerd@1/storage-removed-with-sandbox",
                         "dockerd@1/removed-store-not-reused", "dockerd@1/manual-elevation-granted",
                         "dockerd@1/manual-storage-private-and-persistent", "dockerd@1/manual-engine-not-started",
                         "dockerd@1/absent-without-grant")
def test_the_store_lasts_as_long_as_its_sandbox(kitbox, tmp_path):
    manual = kitbox.mixin(oci.descriptor(oci.capability("dockerd@1", {"autoStart": False})))
    program = engine_kit(tmp_path, "program", [], {"usr/local/sbin/dockerd": oci.program(SILENT_ENGINE)})

    def look(script):
        checks = "test ! -e /tmp/engine-starts; grep -q cannot $(command -v dockerd)"
        return kitbox("exec", "-u", "root", "dev", "sh", "-ec", f"{checks}; {script}", timeout=BOOT_S).out

    kitbox.create(name="dev", kits=[manual, program], options=SMALL, timeout=BOOT_S)
    look("mount -t tmpfs tmpfs /tmp; echo layer >/var/lib/docker/kept; touch /in-root")
    kitbox("recreate", "-y", "dev", timeout=BOOT_S)
    assert look("test ! -e /in-root; cat /var/lib/docker/kept") == "layer\n"
    [store] = kitbox.state.glob("sandboxes/*/docker.ext4")
    kitbox("rm", "-f", "dev")
    assert not store.exists()
    kitbox.create(name="dev", kits=[manual, program], options=SMALL, timeout=BOOT_S)
    assert look("ls -A /var/lib/docker") == ""


@pytest.mark.requirement("dockerd@1/fails-when-engine-unanswered", "dockerd@1/unanswered-bound-named")
def test_an_engine_that_does_not_answer_fails_the_start(kitbox, tmp_path):
    kit = engine_kit(tmp_path, "silent", [oci.capability("dockerd@1"), startup(f"touch {kitbox.workspace}/hook")],
                     {"usr/local/sbin/dockerd": oci.program(SILENT_ENGINE)})
    failed = kitbox.run("touch", "ran", kits=[kit], options=SMALL, env={"KITBOX_ENGINE_TIMEOUT": "2"}, status=125,
                        timeout=BOOT_S)
    assert "limit of 2 s" in failed.err and not list(kitbox.workspace.iterdir())


def test_an_engine_that_exits_in_the_middle_of_a_line_is_started_again(kitbox, tmp_path):
    script = f"#!/bin/sh\necho started >>{kitbox.workspace}/starts; printf 'no newline'; exit 1\n"
    kit = engine_kit(tmp_path, "exiting", [oci.capability("dockerd@1")],
                     {"usr/local/sbin/dockerd": oci.program(script)})
    failed = kitbox.run("true", kits=[kit], options=SMALL, env={"KITBOX_ENGINE_TIMEOUT": "60"}, status=125,
                        timeout=BOOT_S)
    assert "keeps exiting" in failed.err and "it last said: no newline\n" in failed.err
    assert (kitbox.workspace / "starts").read_text() == "started\n" * 4
