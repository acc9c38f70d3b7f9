"""The Kit suite: each faulty Kit is caught under the right id and no other, and its sound twin passes."""

import copy
import json
import tarfile
import tempfile
from pathlib import Path

import pytest
import yaml

from world import oci
from world.oci import capability

pytestmark = pytest.mark.no_sandbox
KIT = "vnd.docker.sandbox.kit."
OCI = "org.opencontainers.image."
SOURCES = "usr/share/sandbox/kit"
DPKG = "var/lib/dpkg/status"
OTHER = "linux/riscv64"
PLATFORM = f"linux/{oci.ARCHITECTURE}"

ROOT = {
    "usr/bin/dash": oci.program(""),
    "usr/bin/sh": oci.symlink("dash"),
    "usr/bin/bash": oci.program(""),
    "usr/bin/git": oci.program(""),
    "bin": oci.symlink("usr/bin"),
    "etc/passwd": "root:x:0:0::/root:/bin/sh\n# a comment\nagent:x:1000:1000::/home/agent:/bin/bash\n",
    "etc/group": "agent:x:1000:\nstaff:x:50:agent\n",
    "etc/ssl/certs/ca-certificates.crt": "",
    "etc/persistent.sh": "",
}


class Kit:
    """A sound published Kit. In `files`, `annotations` and `config`, None takes an entry away."""

    def __init__(self, *capabilities, kind="mixin", files=None, annotations=None, config=None, stem="tool", below=(),
                 **fields):
        self.declared = oci.descriptor(*capabilities, kind=kind, **fields)
        self.declared = {key: value for key, value in self.declared.items() if value is not None}
        items = self.declared.get("capabilities", [])
        requests = [each for item in items for each in item.get("group", {}).get("capabilities", [item])]
        self.annotations = present({
            KIT + "descriptor": json.dumps(self.declared, separators=(",", ":")),
            KIT + "schema-version": "3",
            KIT + "capabilities": ",".join(sorted({each["type"] for each in requests if "type" in each})) or None,
            OCI + "version": self.declared.get("version"),
            OCI + "licenses": ",".join(fields.get("licenses", [])) or None,
            **(annotations or {}),
        })
        is_root = kind != "mixin" and not below
        sources = {f"{SOURCES}/{stem}/kit.yaml": yaml.safe_dump(self.declared), f"{SOURCES}/{stem}/kit.dockerfile": ""}
        self.layers = [*below, oci.layer(present({**(ROOT if is_root else {}), **sources, **(files or {})}))]
        self.config = present({"User": "agent", "Env": ["BASH_ENV=/etc/persistent.sh"], **(config or {})})

    def write(self, layout, platform=PLATFORM):
        os, architecture = platform.split("/")
        config = {"os": os, "architecture": architecture, "config": self.config,
                  "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in self.layers]}}
        return oci.write_blob(layout, oci.MEDIA + "manifest.v1+json", {
            "schemaVersion": 2, "mediaType": oci.MEDIA + "manifest.v1+json", "annotations": self.annotations,
            "config": oci.write_blob(layout, oci.MEDIA + "config.v1+json", config),
            "layers": [oci.write_blob(layout, layer.media_type, layer.blob) for layer in self.layers],
            **getattr(self, "extra", {}),
        })

    def but(self, **attributes):
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed


class Index:
    def __init__(self, ours, other, annotations=None, built_for=OTHER):
        self.kits, self.annotations, self.built_for = (ours, other), annotations or {}, built_for

    def write(self, layout):
        attestation = oci.write_blob(layout, oci.MEDIA + "manifest.v1+json", {"schemaVersion": 2, "layers": []})
        entries = {PLATFORM: self.kits[0].write(layout), OTHER: self.kits[1].write(layout, self.built_for),
                   **({"unknown/unknown": attestation} if not self.annotations else {})}
        return oci.write_blob(layout, oci.MEDIA + "index.v1+json", {
            "schemaVersion": 2, "mediaType": oci.MEDIA + "index.v1+json", "annotations": self.annotations,
            "manifests": [{**entry, "platform": dict(zip(("os", "architecture"), name.split("/")))}
                          for name, entry in entries.items()],
        })


def present(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


def publish(image):
    layout = Path(tempfile.mkdtemp(prefix="kit-"))
    layout.chmod(0o755)
    entry = image.write(layout) | {"annotations": {OCI + "ref.name": "latest"}}
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"oci:{layout}:latest", entry["digest"]


def findings(kitbox, image):
    result = kitbox("conformance", "kit", "--json", publish(image)[0], status=None)
    assert result.out, result.err
    report = result.json()
    fails = any(finding["severity"] == "error" for finding in report["findings"])
    assert (report["conforms"], result.status) == (not fails, int(fails))
    return report["findings"]


@pytest.fixture
def caught(kitbox):
    def check(requirement, sound, *faulty, severity="error"):
        assert findings(kitbox, sound) == []
        for number, image in enumerate(faulty):
            found = findings(kitbox, image)
            assert {(each["severity"], each["requirement"]) for each in found} == {(severity, requirement)}, \
                (number, found)

    return check


def workload(*capabilities, **how):
    return Kit(capability("sbx@1"), *capabilities, kind="workload", **how)


def group(*members, **fields):
    return {"group": {"capabilities": list(members), **fields}}


def test_a_kit_is_an_ordinary_image_with_a_layer(caught):
    sound = Kit()
    broken = oci.Layer(sound.layers[0].blob, oci.digest(b"another archive"))
    empty = oci.Layer(b"{}", oci.digest(b"{}"), "application/vnd.oci.empty.v1+json")
    caught("SPEC-v3 §10", sound, sound.but(extra={"artifactType": "application/vnd.example.kit"}), sound.but(layers=[]),
           sound.but(layers=[empty]), sound.but(layers=[broken]), Index(sound, sound, built_for="linux/s390x"))


def test_annotations_agree_with_the_descriptor(caught):
    requests = capability("long-running@1"), group(capability("git-identity@1"), optional=True)
    types = ["com.docker.sandbox/git-identity@1", "com.docker.sandbox/long-running@1"]

    def kit(changes):
        stated = {OCI + "title": "A tool", KIT + "built-by": '{"name":"a b","version":"dev"}'}
        return Kit(*requests, displayName="A tool", annotations=stated | changes)

    caught("SPEC-v3 §9.3", kit({}), kit({KIT + "descriptor": None}), kit({KIT + "schema-version": "2"}),
           kit({KIT + "schema-version": None}), kit({KIT + "capabilities": types[1]}),
           kit({KIT + "capabilities": ",".join(reversed(types))}), Kit(annotations={KIT + "capabilities": ""}),
           kit({OCI + "title": "Another"}), kit({OCI + "version": "2.0.0"}), kit({KIT + "built-by": "me"}))
    agreed = Kit(version=None, provides=["a@1.2", "b@1.2"], annotations={OCI + "version": "1.2"})
    caught("SPEC-v3 §9.3", agreed, kit({OCI + "title": None}), kit({OCI + "base.name": "debian"}),
           Kit(version=None, provides=["a@1.2", "b@3"], annotations={OCI + "version": "1.2"}),
           Kit(annotations={KIT + "descriptor": yaml.safe_dump(Kit().declared)}), severity="warning")


def test_an_index_has_the_manifests_annotations_or_none(caught):
    kit = Kit()
    caught("SPEC-v3 §9.3", Index(kit, kit, kit.annotations), Index(kit, kit, Kit(provides=["more"]).annotations),
           Index(kit, kit, {KIT + "descriptor": kit.annotations[KIT + "descriptor"]}))
    caught("SPEC-v3 §9.3", Index(kit, kit), Index(kit, Kit(annotations={KIT + "descriptor": None})))


@pytest.mark.requirement("SPEC-v3 §9.3/created-rfc3339")
def test_the_creation_time_is_a_timestamp(caught):
    def kit(time):
        return Kit(annotations={OCI + "created": time})

    caught("SPEC-v3 §9.3/created-rfc3339", kit("2024-02-29T23:59:60.25+05:30"), kit("1700000000"), kit(""),
           kit("2023-02-29T00:00:00Z"), kit("2024-01-01 00:00:00Z"), kit("2024-01-01T00:00:00"),
           kit("2024-01-01T00:00:00.Z"), Index(Kit(), Kit(), {OCI + "created": "today"}))


@pytest.mark.requirement("SPEC-v3 §9.5/declarations-platform-independent")
def test_all_platforms_declare_the_same(caught):
    caught("SPEC-v3 §9.5/declarations-platform-independent", Index(Kit(), Kit(files={"opt/other": ""})),
           Index(Kit(), Kit(capability("long-running@1"))))


def test_the_sources_are_staged(caught):
    descriptor, recipe = f"{SOURCES}/tool/kit.yaml", f"{SOURCES}/tool/kit.dockerfile"
    spelled_out = json.dumps(Kit().declared | {"provides": [], "description": ""}, indent=2)
    caught("SPEC-v3 §10", Kit(files={descriptor: spelled_out, recipe: None}), Kit(files={descriptor: None}),
           Kit(files={descriptor: yaml.safe_dump(Kit(provides=["other"]).declared)}), Kit(files={descriptor: "{"}),
           Kit(build="FROM scratch", files={recipe: None}),
           Kit().but(layers=[*Kit().layers, oci.layer({f"{SOURCES}/.wh.tool": ""})]))
    caught("SPEC-v3 §10", Kit(files={"opt/a": ""}), Kit(files={"opt/a": "", recipe: None}), severity="warning")


def test_a_context_file_is_staged(caught):
    def kit(path):
        return Kit(capability("agent-context@1", {"contentFile": path}), files={f"{SOURCES}/tool/a.md": "", "a.md": ""})

    caught("agent-context@1", kit(f"/{SOURCES}/tool/a.md"), kit("./a.md"), kit(f"/{SOURCES}/tool/b.md"))


@pytest.mark.requirement("SPEC-v3 §10/overlay-home-ownership")
@pytest.mark.accounts("user", "nosubid")
def test_a_mixin_leaves_the_homes_to_their_owners(caught):
    name = "SPEC-v3 §10/overlay-home-ownership"
    caught(name, Kit(files={"home": oci.folder(), "home/agent": oci.folder(owner=1000)}),
           Kit(files={"home": oci.folder(owner=1000)}), Kit(files={"home/agent": oci.folder()}))
    caught(name, Kit(files={"home/agent/.profile": ""}),
           Kit(below=[oci.layer({"home/agent": oci.folder(owner=1001)})], files={"home/agent/.profile": ""}))
    caught(name, workload(files={"home": oci.folder(owner=1000)}),
           Index(Kit(), Kit(files={"home": oci.folder(owner=65536)})))


@pytest.mark.requirement("SPEC-v3 §10/overlay-links-resolve")
def test_a_mixins_links_lead_to_its_own_files(caught):
    links = {"bin/a": oci.symlink("../opt/now/a"), "opt/now": oci.symlink("/opt/1")}
    removed = oci.layer({"gone": oci.symlink("nowhere")})
    caught("SPEC-v3 §10/overlay-links-resolve", Kit(below=[removed], files={**links, "opt/1/a": "", ".wh.gone": ""}),
           Kit(files=links), Kit(files={"sh": oci.symlink("/bin/sh")}), Kit(files={"a": oci.symlink("a")}),
           severity="warning")


@pytest.mark.requirement("agent-skill@1/content-present")
def test_a_skill_is_shipped(caught):
    def kit(files):
        return Kit(group(capability("agent-skill@1", {"path": "/opt/review"}), optional=True), files=files)

    caught("agent-skill@1/content-present", kit({"opt/review/SKILL.md": ""}), kit({"opt/review/docs/SKILL.md": ""}),
           kit({"opt/review/SKILL.md": oci.folder()}), kit({"opt/review/SKILL.md": oci.Entry(type=tarfile.FIFOTYPE)}))


@pytest.mark.requirement("SPEC-v3 §3.5/workload-has-content", "SPEC-v3 §3.5/workload-base-should-match-runtime")
def test_a_workload_has_the_platforms_floor(kitbox, caught):
    def kit(files):
        return Kit(kind="workload", files=files)

    caught("SPEC-v3 §3.5/workload-base-should-match-runtime", kit({}), kit({"usr/bin/git": None}),
           kit({"usr/bin/bash": None}), kit({"etc/ssl/certs/ca-certificates.crt": None}),
           kit({"etc/passwd": "agent:x:1001:1001::/home/agent:\n"}), severity="warning")
    assert findings(kitbox, kit(dict.fromkeys(ROOT)))[0]["requirement"] == "SPEC-v3 §3.5/workload-has-content"


@pytest.mark.requirement("sbx@1/posix-shell-present", "sbx@1/bash-present")
def test_the_images_user_can_run_both_shells(caught):
    def shell(entry, **how):
        return workload(files={"usr/bin/dash": entry}, **how)

    name = "sbx@1/posix-shell-present"
    caught(name, shell(oci.Entry(mode=0o700, owner=1000)), shell(None), shell(oci.folder()),
           shell(oci.Entry(mode=0o700)), shell(oci.Entry(mode=0o655, owner=1000)),
           shell(oci.Entry(mode=0o755, type=tarfile.FIFOTYPE)), shell(oci.Entry(mode=0o755, type=tarfile.CHRTYPE)),
           workload(files={"usr/bin/sh": oci.symlink("/root/sh"), "root": oci.folder(0o700),
                           "root/sh": oci.program("")}))
    linked = {"usr/bin/dash": oci.Entry(type=tarfile.LNKTYPE, target="usr/bin/ash")}
    caught(name, workload(below=[oci.layer(ROOT)], files={"usr/bin/ash": oci.program(""), **linked}),
           workload(below=[oci.layer(ROOT | {"usr/bin/ash": ""})], files=linked))
    of_staff = oci.Entry(mode=0o750, owner=50)
    caught(name, shell(of_staff), shell(of_staff, config={"User": "agent:agent"}))
    caught(name, shell(oci.Entry(mode=0o001), config={"User": "0"}), shell(oci.Entry(), config={"User": "0"}))
    caught("sbx@1/bash-present", workload(), workload(files={"usr/bin/bash": oci.Entry(mode=0o744)}),
           workload(files={"usr/bin/bash": None, "usr/local/bin/bash": oci.program("")}))


@pytest.mark.requirement("sbx@1/image-declares-user", "sbx@1/user-resolves-in-passwd")
def test_the_image_names_a_user_whom_it_has(caught):
    def user(name, row=""):
        return workload(config={"User": name}, files={"etc/passwd": ROOT["etc/passwd"] + row})

    caught("sbx@1/image-declares-user", user("1000"), user(None), user(" "))
    caught("sbx@1/user-resolves-in-passwd", user("me:staff", "me:x:7:7::/me:\n"), user("me"), user("7"),
           user("agent:wheel"), user("me", "me:x:7:7::me:\n"), user("me", "me:x:4294967295:7::/me:\n"),
           user("7", ":x:7:7::/me:\n"), user("99999999999", "99999999999:x:7:7::/me:\n"))


@pytest.mark.requirement("sbx@1/bash-env-names-a-shipped-file")
def test_bash_env_names_a_shipped_file(caught):
    caught("sbx@1/bash-env-names-a-shipped-file", workload(), workload(config={"Env": None}),
           workload(config={"Env": ["BASH_ENV=etc/persistent.sh"]}), workload(files={"etc/persistent.sh": None}),
           severity="warning")


@pytest.mark.requirement("dockerd@1/manual-tolerates-running-engine")
def test_an_engine_is_there_and_is_started_once(caught):
    def manual(command):
        return Kit(capability("dockerd@1", {"autoStart": False}),
                   capability("lifecycle@1", {"startup": [{"command": command}]}))

    caught("dockerd@1/manual-tolerates-running-engine", manual("docker info || dockerd &"),
           manual("nohup /usr/bin/dockerd --debug &"), manual(["dockerd"]))
    engine = capability("dockerd@1")
    settings = capability("lifecycle@1", {"files": [{"path": "/etc/docker/daemon.json", "content": "{}"}]})
    caught("dockerd@1", workload(engine, files={"usr/sbin/dockerd": oci.program("")}), workload(engine),
           Kit(engine, settings), severity="warning")


@pytest.mark.requirement("privileged@1/description-says-why", "acp@1/optional-for-compatibility",
                         "resources@1/workload-owns-declaration", "SPEC-v3 §4/licenses-spdx")
def test_advice_to_authors_is_a_warning(caught):
    adapter, size = capability("acp@1", {"agent": "a", "command": "a"}), capability("resources@1", {"cpu": 2})
    caught("privileged@1/description-says-why", Kit(capability("privileged@1", description="Mounts disks")),
           Kit(capability("privileged@1")), severity="warning")
    caught("acp@1/optional-for-compatibility", Kit(group(adapter, optional=True)), Kit(adapter), severity="warning")
    caught("resources@1/workload-owns-declaration", workload(size), Kit(size), severity="warning")
    caught("SPEC-v3 §4/licenses-spdx", Kit(licenses=["MIT"]), Kit(licenses=["ask us"]), severity="warning")


def packaged(provides, *records, **how):
    status = "".join(f"Package: {name}\nStatus: {state}\nDescription: a\n Version: 9\nVersion: {version}\n\n"
                     for name, version, state in ((*record, "install ok installed")[:3] for record in records))
    return workload(provides=provides, files={DPKG: status}, **how)


@pytest.mark.requirement("SPEC-v3 §9.6/workload-only", "SPEC-v3 §9.6/installed-only", "SPEC-v3 §9.6/prerelease-dropped",
                         "SPEC-v3 §9.6/version-is-upstream-core", "SPEC-v3 §5.1/derived-namespaces-reserved")
def test_derived_provides_are_what_the_database_records(caught):
    zlib, gone = ("zlib1g", "1:1.2.13.4+dfsg-1~deb12u1"), ("old", "1.0-1", "deinstall ok config-files")
    sound = packaged(["deb/zlib1g@1.2.13"], zlib, gone, ("next", "2.0~rc1-1"), ("odd", "none"), ("Bad_Name", "1"))
    caught("SPEC-v3 §9.6/workload-only", sound, Kit(provides=["deb/a@1"], files={DPKG: "Package: a\nVersion: 1\n"}))
    caught("SPEC-v3 §9.6/installed-only", sound, packaged(["deb/old@1.0"], gone))
    caught("SPEC-v3 §9.6/prerelease-dropped", sound, packaged(["deb/next@2.0"], ("next", "2.0~rc1-1")))
    caught("SPEC-v3 §5.1/derived-namespaces-reserved", sound,
           packaged(["deb/zlib1g@1.2.13", "apk/zlib1g@1.2.13"], zlib))
    apk = {"lib/apk/db/installed": "C:x\nP:musl\nV:1.2.5-r3\n"}
    caught("SPEC-v3 §9.6/version-is-upstream-core", workload(provides=["apk/musl@1.2.5"], files=apk),
           workload(provides=["apk/musl@1.2.5-r3"], files=apk), packaged(["deb/zlib1g@1.2.13.4"], zlib),
           packaged(["deb/zlib1g"], zlib), packaged(["deb/ld@2.44.0"], ("ld", "2.44-3")))
    caught("SPEC-v3 §9.6", sound, packaged([], zlib), severity="warning")


@pytest.mark.requirement("SPEC-v3 §9.6/agreed-across-platforms")
def test_derived_provides_hold_on_every_platform(caught):
    name, both, one = "SPEC-v3 §9.6/agreed-across-platforms", ["deb/a@1", "deb/b@2"], ["deb/a@1"]
    a, b = ("a", "1-1"), ("b", "2-1")
    sound = Index(packaged(one, a, b), packaged(one, ("a", "1-1+b1")))
    caught(name, sound, Index(packaged(both, a, b), packaged(both, a)),
           Index(packaged(both, a, b), packaged(both, a, ("b", "3-1"))))
    caught(name, sound, Index(packaged(both, a, b), packaged(one, a)), severity="warning")


def credential(**config):
    return capability("credential@1", {"service": "site", "phase": "runtime", **config})


def verbs(name, **config):
    return capability(name + "@1", config)


INJECTED = credential(apiKey={"name": "KEY", "inject": [{"domain": "site.test", "header": "x-key"}]})
ADAPTER = capability("acp@1", {"agent": "a", "command": "a"}, optional=True)
PINNED = {"ref": "registry.test/a:1", "digest": oci.digest(b"")}
INVALID = [
    ("SPEC-v3 §3.4/set-kind-never-published", Kit(kind="set")),
    ("SPEC-v3 §3.4/set-has-kits", Kit(kits=[])),
    ("SPEC-v3 §3.4/set-declares-no-recipe", Kit(kits=[PINNED], build="FROM scratch")),
    ("SPEC-v3 §3.4/kit-published-reference", Kit(kits=[PINNED | {"ref": "./a"}])),
    ("SPEC-v3 §4/schema-version-3", Kit(schemaVersion="4")),
    ("SPEC-v3 §4/sandbox-spelling-not-written", Kit(kind="sandbox")),
    ("SPEC-v3 §4/dockerfile-inside-context", Kit(dockerfile="../Dockerfile")),
    ("SPEC-v3 §5/requires-literal", Kit(args={"a": {}}, requires=["${{ kit.args.a }}"])),
    ("SPEC-v3 §5.1/namespace-reverse-dns", Kit(provides=["example/a"])),
    ("SPEC-v3 §6/arg-key-grammar", Kit(args={"1st": {}})),
    ("SPEC-v3 §6/references-declared", Kit(capability("volume@1", {"path": "/${{ kit.args.a }}"}))),
    ("SPEC-v3 §7.1.1/group-grammar", Kit(group())),
    ("SPEC-v3 §7.1.1/group-grammar", Kit(group(ADAPTER))),
    ("SPEC-v3 §7.1.1/group-grammar", Kit(group(capability("long-running@1")) | {"optional": True})),
    ("SPEC-v3 §9.1", Kit(args={"a": {"buildArg": "A"}}, provides=["a@${{ kit.args.a }}"])),
    ("SPEC-v3 §9.2/versioned-provides", Kit(version=None, provides=["a"])),
    ("SPEC-v3 §9.4", Kit(description="a" * (513 << 10))),
    ("SPEC-v3 §11", Kit(colour="red")),
    ("SPEC-v3 §11", Kit(kits=[{"ref": "registry.test/a:1"}])),
    ("SPEC-v3 §11", Kit(annotations={KIT + "descriptor": "[1"})),
    ("network-policy@1/inject-domain-in-allow",
     Kit(INJECTED, capability("network-policy@1", {"install": {"allow": ["site.test"]}}))),
    ("network-policy@2/inject-domain-in-allow",
     Kit(INJECTED, capability("network-policy@2", {"runtime": {"allow": ["other.test"]}}))),
    ("network-policy@2/bounded-allow-hosts-literal",
     Kit(capability("network-policy@2", {"runtime": {"allow": [{"hosts": ["*.site.test"], "methods": ["GET"]}]}}))),
    ("credential@1/inject-domain-in-allow", Kit(INJECTED)),
    ("credential@1/one-of-apikey-oauth", Kit(credential())),
    ("credential@1/name-or-inject", Kit(credential(apiKey={}))),
    ("long-running@1/no-config", Kit(capability("long-running@1") | {"config": {}})),
    ("git-identity@1/no-config", Kit(capability("git-identity@1") | {"config": None})),
    ("agent-context@2/inline-only", Kit(capability("agent-context@2", {"contentFile": "/a"}))),
    ("agent-context@2/mixed-versions",
     Kit(capability("agent-context@1", {"content": "a"}), capability("agent-context@2", {"content": "a"}))),
    ("acp@1/config-valid", Kit(capability("acp@1", {"agent": "a@1", "command": "a"}))),
    ("acp@1/agent-unique", Kit(ADAPTER, ADAPTER)),
    ("agent-sessions@1/prompt-placeholder-required", workload(verbs("agent-sessions", prompt=["-p"]))),
    ("agent-sessions@1/session-id-placeholder-required", workload(verbs("agent-sessions", resume=["-r"]))),
    ("agent-interactive-sessions@1/prompt-placeholder-required",
     workload(verbs("agent-interactive-sessions", prompt=["-p"]))),
    ("agent-interactive-sessions@1/session-id-placeholder-required",
     workload(verbs("agent-interactive-sessions", resume=["-r"]))),
    ("agent-interactive-sessions@1/new-session-matches-lifecycle-interactive",
     workload(verbs("agent-interactive-sessions", newSession=["a"]), verbs("lifecycle", interactive=["b"]))),
    ("agent-interactive-sessions@1/list-matches-agent-sessions",
     workload(verbs("agent-interactive-sessions", list="a"), verbs("agent-sessions", list="b"))),
    ("agent-skill@1/source-literal", Kit(capability("agent-skill@1", {"path": "/${{ kit.env.A }}"}))),
    ("agent-skill@1/name-valid", Kit(capability("agent-skill@1", {"path": "/a", "name": ".."}))),
    ("dockerd@1/engine-store-owned",
     Kit(capability("dockerd@1"), capability("volume@1", {"path": "/var/lib/docker/a"}))),
]


def test_an_invalid_descriptor_is_reported_under_the_rule_that_it_breaks(kitbox):
    sound = workload(
        INJECTED,
        capability("network-policy@2", {"runtime": {"allow": [{"hosts": ["site.test"], "methods": ["GET"]}]}}),
        ADAPTER, group(capability("long-running@1"), capability("git-identity@1"), optional=True),
        capability("agent-context@2", {"content": "a"}), capability("volume@1", {"path": "/${{ kit.args.a }}"}),
        verbs("agent-sessions", prompt=["{{.Prompt}}"], list="a"), verbs("lifecycle", interactive=["a"]),
        verbs("agent-interactive-sessions", resume=["{{.SessionID}}"], list="a", newSession=["a"]),
        {"type": "com.docker.sandbox/not-yet-known@1"}, args={"a": {}}, provides=["com.example/a"], dockerfile="a")
    assert findings(kitbox, sound) == []
    reported = [sorted({each["requirement"] for each in findings(kitbox, kit)}) for _, kit in INVALID]
    assert reported == [[requirement] for requirement, _ in INVALID]


@pytest.fixture
def merged(registry):
    """Makes a set of Kits that it pushes. Its own declarations are only what it is given."""
    pushed = {}

    def make(members, *capabilities, args_of_first=None, **how):
        records = []
        for member in members:
            layout, digest = publish(member)
            if digest not in pushed:
                pushed[digest] = registry.push(layout, f"listed/{digest[7:19]}:1", "--preserve-digests")
            args = None if records else args_of_first
            records.append(present({"ref": pushed[digest], "digest": digest, "args": args}))
        below = [layer for member in members for layer in member.layers]
        return Kit(*capabilities, **{"stem": "team", "kits": records, "below": below, **how})

    return make


@pytest.mark.requirement("SPEC-v3 §9.5/layers-preserved", "SPEC-v3 §10/merged-set-carries-sources")
def test_a_set_carries_its_kits_layers_and_sources(kitbox, caught, merged):
    a, b = Kit(stem="a", files={"opt/a": "a"}), Kit(stem="b", files={"opt/b": "b"})
    sound = merged([a, b])
    caught("SPEC-v3 §9.5/layers-preserved", sound,
           merged([a, b], below=[*a.layers, *Kit(stem="b", files={"opt/b": "repacked"}).layers]))
    caught("SPEC-v3 §10/merged-set-carries-sources", sound, merged([a, b], files={f"{SOURCES}/.wh.a": ""}),
           merged([a, b], stem="a"), merged([a, b], files={f"{SOURCES}/team/kit.yaml": None}))
    absent = sound.declared["kits"][0] | {"digest": oci.digest(b"")}
    caught("SPEC-v3 §10", sound, merged([a], kits=[absent]))

    [finding] = findings(kitbox, merged([a, Kit(stem="b", files={"opt/a": "b"})]))
    assert finding["requirement"] == "SPEC-v3 §9.5" and "file collision" in finding["message"]
    assert "/opt/a" in finding["message"]


@pytest.mark.requirement("SPEC-v3 §9.5/internal-requires-dropped", "SPEC-v3 §9.5/licenses-union")
def test_a_set_has_the_union_of_its_kits_lists(caught, merged):
    members = [Kit(capability("long-running@1"), stem="a", provides=["a"], licenses=["MIT"], conflicts=["c"]),
               Kit(stem="b", requires=["a >= 1", "outside"], integrates=["a"], licenses=["ISC"])]
    lists = {"provides": ["a@1.0.0"], "requires": ["outside"], "conflicts": ["c"], "licenses": ["MIT", "ISC"]}

    def team(request=capability("long-running@1"), **changes):
        return merged(members, request, **lists | changes)

    caught("SPEC-v3 §9.5/internal-requires-dropped", team(), team(requires=["outside", "com.docker.kit/a >= 1"]),
           team(integrates=["a"]))
    caught("SPEC-v3 §9.5/licenses-union", team(), team(licenses=["MIT"]))
    caught("SPEC-v3 §9.5", team(), team(conflicts=[]), team(requires=[]), team(provides=[]),
           team(capability("git-identity@1")), team(capability("long-running@1", optional=True)),
           team(kind="workload", files=ROOT))


@pytest.mark.requirement("SPEC-v3 §9.5/re-export-restates-contract")
def test_a_set_restates_the_args_that_it_passes_on(caught, merged):
    declared = {"a": {"required": True, "pattern": "[a-z]+"}, "b": {"default": "x", "enum": ["x", "y", "z"]}}
    passed = {name: "${{ kit.args.%s }}" % name for name in declared}

    def team(**changes):
        return merged([Kit(stem="a", args=declared)], args_of_first=passed, args=declared | changes)

    caught("SPEC-v3 §9.5/re-export-restates-contract", team(b={"default": "y", "enum": ["y"]}),
           team(a={"pattern": "[a-z]+"}), team(a={"required": True}), team(b={"enum": ["x"]}), team(b={"default": "x"}),
           team(b={"default": "x", "enum": ["x", "w"]}))


@pytest.mark.requirement("SPEC-v3 §7.1.1/publishing", "agent-context@2/publication-inline",
                         "agent-context@2/selection-boundaries")
def test_a_set_leaves_selection_to_the_runtime(caught, merged):
    def context(text):
        return capability("agent-context@2", {"content": text})

    first, second = capability("long-running@1"), capability("git-identity@1")
    pair = [Kit(group(first, second, optional=True), stem="a")]
    caught("SPEC-v3 §7.1.1/publishing", merged(pair, group(first, second, optional=True)), merged(pair, first, second),
           merged(pair, group(second, first, optional=True)), merged(pair, group(first, second)))
    texts = [Kit(context("One."), stem="a"), Kit(context("Two.") | {"optional": True}, stem="b")]
    sound = merged(texts, group(context("One.")), group(context("Two."), optional=True))
    caught("agent-context@2/selection-boundaries", sound, merged(texts, context("One.\n\nTwo.")),
           merged(texts, group(context("One.")), group(context("Two."))))
    caught("agent-context@2/publication-inline", sound,
           merged(texts, group(context("One.")), group(context("See /opt/two.md."), optional=True)))


def test_every_platform_is_fetched_from_a_registry_and_reported_in_words(kitbox, registry):
    links = {f"link{n}\x1b[2J": oci.symlink("/absent") for n in range(30)}
    faulty = Index(Kit(files=links), Kit(files={**links, "home": oci.folder(owner=7)}), Kit().annotations)
    reference = registry.push(publish(faulty)[0], "judged:1", "--all")
    assert "pulling is off" in kitbox("conformance", "kit", "--pull", "never", reference, status=1).err
    lines = kitbox("conformance", "kit", reference, status=1).out.splitlines()
    assert lines[0].startswith("error: SPEC-v3 §10/overlay-home-ownership: ") and lines[0].endswith(f" ({OTHER})")
    assert lines[1] == ("warning: SPEC-v3 §10/overlay-links-resolve: the link /link0\\x1b[2J leads to /absent, "
                        "which the mixin does not ship")
    assert "limit" in lines[-2]
    assert lines[-1] == f"{reference} ({PLATFORM}, {OTHER}) does not conform: 1 error, 21 warnings"
    assert kitbox("conformance", "kit", "--pull", "never", reference, status=1).out.splitlines() == lines

    registry.push(publish(Kit())[0], "judged:1")
    assert kitbox("conformance", "kit", reference).out == f"{reference} ({PLATFORM}) conforms: 0 errors, 0 warnings\n"
    assert "oci:./tool" in kitbox("conformance", "kit", "./tool", status=1).err


def test_a_real_root_filesystem_passes(kitbox, debian):
    report = kitbox("conformance", "kit", "--json", debian).json()
    assert {each["requirement"] for each in report["findings"]} == {
        "SPEC-v3 §9.3", "SPEC-v3 §9.6", "SPEC-v3 §10", "sbx@1/bash-env-names-a-shipped-file"}
