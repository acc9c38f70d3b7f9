"""Publishing that needs no builder: descriptors, annotations, sets, pushes and signatures."""

import json

import pytest
import yaml

from world import building, oci, places, tools
from world.building import KIT, OCI, STAGED, build, write_folder
from world.oci import capability, descriptor

REGISTRY = "localhost:5000/sets"


@pytest.fixture
def publish(kitbox, registry):
    def push(name, declared, files=None):
        reference = f"{REGISTRY}/{name}:1.0.0"
        build(kitbox, write_folder(kitbox, name, declared, files=files), "-t", reference, "--push")
        return reference

    return push


@pytest.fixture(scope="module")
def shell(registry):
    declared = descriptor(kind="workload", provides=["shell", "deb/bash@5.2"], licenses=["GPL-2.0"], version="2.0.0")
    return registry.push_kit("sets/shell:2.0.0", declared, [building.base_files() | database(declared)],
                             building.BASE_CONFIG)


def database(declared):
    packages = [entry[4:].split("@") for entry in declared["provides"] if entry.startswith("deb/")]
    return {"var/lib/dpkg/status": "".join(f"Package: {name}\nStatus: install ok installed\nVersion: {version}\n\n"
                                           for name, version in packages)}


def set_of(kitbox, *listed, **fields):
    kits = [each if isinstance(each, dict) else {"ref": each} for each in listed]
    return write_folder(kitbox, "team", descriptor(kind="set", kits=kits, **fields))


def refusal(kitbox, source, *options):
    result = kitbox("kit", "build", "--yes", source, *options, status=None)
    assert result.status in (1, 2)
    return result.err


def hook(text):
    return capability("lifecycle@1", {"startup": [{"command": f"echo {text} >>/tmp/order"}]})


@pytest.mark.requirement("SPEC-v3 §9.3/created-not-wall-clock", "SPEC-v3 §9.3/created-rfc3339",
                         "SPEC-v3 §9.2/versioned-provides", "agent-context@2/publication-inline")
@pytest.mark.no_sandbox
def test_the_descriptor_is_published_with_its_annotations(kitbox):
    args = {"release": {"default": "2.0.1", "buildArg": "V"}, "port": {"default": "8080", "buildArg": "P"},
            "word": {"default": 'a"b'}}
    grouped = {"group": {"capabilities": [capability("agent-context@2", {"content": "${{ kit.args.word }}"})]}}
    declared = {
        "schemaVersion": "3", "kind": "mixin", "displayName": "Tool", "description": "Größe",
        "author": "A <a@b.test>",
        "sourceUrl": "https://source.test", "licenses": ["MIT", "ISC"], "args": args,
        "provides": ["tool@${{ kit.args.release }}"],
        "capabilities": [capability("port@1", {"container": "${{ kit.args.port }}"}), grouped],
    }
    source = write_folder(kitbox, "tool", declared)
    kit = build(kitbox, source, "--build-arg", "release=2.0.2")

    declared["provides"] = ["tool@2.0.2"]
    declared["capabilities"][0]["config"]["container"] = 8080
    assert kit.descriptor == declared
    assert json.loads(kit.annotations.pop(KIT + "built-by"))["name"] == "kitbox"
    assert "\n" not in kit.annotations.pop(KIT + "descriptor")
    assert kit.annotations == {
        KIT + "schema-version": "3",
        KIT + "capabilities": "com.docker.sandbox/agent-context@2,com.docker.sandbox/port@1",
        OCI + "title": "Tool", OCI + "description": "Größe", OCI + "authors": "A <a@b.test>",
        OCI + "version": "2.0.2", OCI + "source": "https://source.test", OCI + "licenses": "MIT,ISC"}
    assert len(kit.layers) == 1 and list(kit.files) == [f"{STAGED}/tool/kit.yaml"]
    assert yaml.safe_load(kit.files[f"{STAGED}/tool/kit.yaml"]) == declared

    kitbox.use_empty_store()
    assert build(kitbox, source, "--build-arg", "release=2.0.2").digest == kit.digest
    dated = build(kitbox, source, env={"SOURCE_DATE_EPOCH": "1700000000"})
    assert dated.annotations[OCI + "created"] == "2023-11-14T22:13:20Z"
    assert '"bare" has no version' in refusal(kitbox, write_folder(kitbox, "tool", declared | {"provides": ["bare"]}))


@pytest.mark.no_sandbox
def test_context_files_are_staged_under_names_of_their_own(kitbox):
    paths = ["a/notes.md", "b/notes.md", "c/kit.yaml"]
    groups = [{"group": {"capabilities": [capability("agent-context@1", {"contentFile": path})]}} for path in paths]
    kit = build(kitbox, write_folder(kitbox, "notes", descriptor(*groups), files={path: path for path in paths}))
    staged = [item["group"]["capabilities"][0]["config"]["contentFile"] for item in kit.descriptor["capabilities"]]
    assert staged[0] == f"/{STAGED}/notes/notes.md"
    assert [kit.files[path[1:]].decode() for path in staged] == paths


@pytest.mark.requirement("SPEC-v3 §9.5/layers-preserved", "SPEC-v3 §9.5/internal-requires-dropped",
                         "SPEC-v3 §9.5/licenses-union", "SPEC-v3 §10/merged-set-carries-sources",
                         "SPEC-v3 §9.5/capability-name-first", "SPEC-v3 §3.4/set-kind-never-published")
def test_a_set_is_merged_into_one_kit_that_runs(kitbox, registry, publish, shell):
    bounded = {"hosts": ["api.test"], "methods": ["GET"]}
    unknown = {"type": "com.example/thing@1", "optional": True, "config": {"a": 1}}
    first = registry.push_kit("sets/zfirst:3.1.0", descriptor(
        capability("network-policy@1", {"runtime": {"allow": ["a.test"]}}, optional=True) | {"name": "First"},
        hook("first"),
        unknown, provides=["first"], requires=["deb/bash >= 5"], licenses=["MIT"]),
        [{"opt/first": "1"}], {"Env": ["PATH=/opt", "FIRST=1"], "User": "ignored"})
    second = publish("second", descriptor(
        capability("network-policy@2", {"runtime": {"allow": [bounded, {**bounded, "hosts": ["a.test"]}]}})
        | {"name": "Two"},
        hook("second"), unknown, requires=["first"], integrates=["absent"], conflicts=["rival"], licenses=["MIT"]))
    source = set_of(kitbox, second, first, shell, capabilities=[hook("own")], licenses=["ISC"])
    kit = build(kitbox, source, "-t", f"{REGISTRY}/team:1.0.0", "--push")

    merged = kit.descriptor
    assert (merged["kind"], merged["provides"]) == ("workload", ["shell@2.0.0", "deb/bash@5.2", "first@3.1.0"])
    assert "requires" not in merged and (merged["integrates"], merged["conflicts"]) == (["absent"], ["rival"])
    assert merged["licenses"] == ["GPL-2.0", "MIT", "ISC"]
    network, _, other = merged["capabilities"]
    assert network == capability("network-policy@2", {"runtime": {"allow": ["a.test", bounded]}}) | {
        "name": "First", "source": {"kit": first, "path": "capabilities[0]"}}
    assert unknown.items() <= other.items()

    def manifest(reference):
        return kitbox.host("skopeo", "inspect", "--raw", "--tls-verify=false", f"docker://{reference}").out

    assert merged["kits"] == [{"ref": ref, "digest": oci.digest(manifest(ref).encode())}
                              for ref in (second, first, shell)]
    assert kit.layers[:-1] == [layer["digest"] for ref in (shell, first, second)
                               for layer in json.loads(manifest(ref))["layers"]]

    script = f"cat /tmp/order; ls /{STAGED}; echo $FIRST $FROM_BASE $PATH"
    kitbox("kit", "lock", source, "-o", "lock.json")
    for workload, options in [(source, ["--locked", "lock.json"]), (f"{REGISTRY}/team:1.0.0", [])]:
        assert kitbox.run("sh", "-c", script, workload=workload, options=options).out.split() == [
            "first", "second", "own", "second", "shell", "team", "zfirst", "1", "1", "/usr/bin:/bin:/opt"]


@pytest.mark.no_sandbox
def test_a_set_of_mixins_is_a_mixin_and_keeps_what_it_needs(kitbox, registry):
    needy = registry.push_kit("sets/needy:1", descriptor(requires=["shell >= 2"]), config={"Env": ["PATH=/opt/n"]})
    kit = build(kitbox, set_of(kitbox, needy))
    assert (kit.descriptor["kind"], kit.descriptor["requires"]) == ("mixin", ["shell >= 2"])
    assert kit.config["config"] == {"Env": ["PATH=/opt/n"]}


@pytest.mark.no_sandbox
def test_an_incoherent_set_is_not_published(kitbox, registry, publish, shell):
    def member(name, *capabilities, layers=(), **fields):
        return registry.push_kit(f"sets/{name}:1", descriptor(*capabilities, **fields), layers)

    small, large = (member(f"cpu{n}", capability("resources@1", {"cpu": n})) for n in (1, 2))
    plain, sized = (member(f"volume{n}", capability("volume@1", {"path": "/v", "size": f"{n}g"})) for n in (1, 2))
    for listed, message in [
        ([shell, member("other", kind="workload")], "both workloads"),
        ([shell, member("unmet", requires=["absent"])], 'requires "absent"'),
        ([shell, member("late", requires=["shell >= 9"])], "provides version 2.0.0"),
        ([small, large], "declare different com.docker.sandbox/resources@1"),
        ([plain, sized], "their sizes differ"),
        ([shell, member("clash", layers=[{"etc/passwd": ""}])], "file collision"),
        ([member("team")], "rename the set's descriptor"),
        ([{"ref": small, "digest": "sha256:" + "0" * 64}], "was not found"),
    ]:
        assert message in refusal(kitbox, set_of(kitbox, *listed))
    build(kitbox, set_of(kitbox, shell, small, plain))


@pytest.mark.requirement("SPEC-v3 §9.5/re-export-restates-contract")
def test_a_set_pins_or_passes_on_each_arg(kitbox, publish):
    theirs = {"host": {"required": True, "pattern": "^[a-z.]+$"}, "mode": {"default": "a", "enum": ["a", "b", "c"]},
              "port": {"default": "1", "env": "PORT"}}
    member = publish("argued", descriptor(
        capability("network-policy@1", {"runtime": {"allow": ["${{ kit.args.mode }}.${{ kit.args.host }}"]}}),
        capability("port@1", {"container": "${{ kit.args.port }}"}), args=theirs))
    listed = {"ref": member, "args": {"host": "${{ kit.args.site }}", "mode": "${{ kit.args.how }}", "port": "81"}}
    ours = {"site": theirs["host"], "how": {"default": "b", "enum": ["a", "b"]}}

    for change, duty in [({"site": {"pattern": "^[a-z.]+$"}}, "be required"),
                         ({"site": {"required": True}}, "have the same pattern"),
                         ({"how": {"enum": ["a"]}}, "have a default"),
                         ({"how": {"default": "a", "enum": ["a", "z"]}}, "have the same enum")]:
        assert f"must {duty}" in refusal(kitbox, set_of(kitbox, listed, args=ours | change))
    assert '"host" is required' in refusal(kitbox, set_of(kitbox, member))

    kit = build(kitbox, set_of(kitbox, listed, args=ours), "-t", "argued-set")
    assert kit.descriptor["args"] == ours and kit.config["config"] == {"Env": ["PORT=81"]}
    assert kit.descriptor["capabilities"][1]["config"] == {"container": 81}
    plan = kitbox("kit", "resolve", "host", "--kit", "argued-set", "--kit-arg", "site=x.test", "--json").json()
    assert "network runtime allow b.x.test" in plan["surface"]


@pytest.mark.requirement("SPEC-v3 §7.1.1/publishing", "agent-context@2/selection-boundaries")
def test_a_set_leaves_selection_to_the_runtime(kitbox, publish):
    def context(text, **fields):
        return capability("agent-context@2", {"directory": "/tmp/agent", "filename": "A.md", "content": text}, **fields)

    group = {"name": "Never", "optional": True,
             "capabilities": [{"type": "com.example/absent@1"}, hook("skipped"), context("skipped text")]}
    one = publish("one", descriptor(hook("one"), {"group": group}, context("kept text", optional=True)))
    two = publish("two", descriptor(hook("two"), context("more text")))
    inner = f"{REGISTRY}/inner:1.0.0"
    items = build(kitbox, set_of(kitbox, one, two), "-t", inner, "--push").descriptor["capabilities"]

    shapes = [(item["source"]["kit"], item["group"].get("optional"), item.get("declarationBlocks")) for item in items]
    assert shapes == [
        (one, None, ["0"]), (one, True, None), (one, True, ["0"]), (two, None, ["1"]), (two, None, ["1"])]
    assert [member["type"] for member in items[1]["group"]["capabilities"]] == [
        member["type"] for member in group["capabilities"]]

    outer = write_folder(kitbox, "outer", descriptor(hook("outer"), kind="set", kits=[{"ref": inner}]))
    nested = build(kitbox, outer).descriptor["capabilities"]
    assert (nested[0]["source"]["kit"], nested[0]["declarationBlocks"]) == (one, ["0/0"])
    seen = kitbox.run("cat", "/tmp/order", "/tmp/agent/A.md", kits=[outer]).out
    assert seen.startswith("one\ntwo\nouter\n") and "kept text\n\nmore text" in seen and "skipped" not in seen


def test_a_set_indexes_the_context_of_each_of_its_kits(kitbox, publish):
    profile = {"directory": "/tmp/agent", "filename": "A.md", "content": "inline text"}
    one = publish("inline", descriptor(capability("agent-context@1", profile)))
    two = publish("filed", descriptor(capability("agent-context@1", {"contentFile": "n.md"})), {"n.md": "staged text"})
    name = f"{REGISTRY}/both:1.0.0"
    build(kitbox, set_of(kitbox, one, two), "-t", name, "--push")
    kitbox("conformance", "kit", name)
    seen = kitbox.run("sh", "-c", "cat $(grep -o '/[^ `)]*\\.md' /tmp/agent/A.md)", kits=[name]).out
    assert "inline text" in seen and "staged text" in seen


def push_index(registry, folder, name, descriptors):
    """As Docker's frontend publishes on several nodes: no annotations on the index, and an attestation beside."""
    entries = []
    for architecture, declared in descriptors.items():
        own = {"machine": architecture, **database(declared)}
        oci.write_kit(folder, name, declared, [building.base_files(), own], building.BASE_CONFIG)
        manifest = read_blob(folder, json.loads((folder / "index.json").read_text())["manifests"][0])
        config = read_blob(folder, manifest["config"]) | {"architecture": architecture}
        manifest["config"] = oci.write_blob(folder, oci.MEDIA + "config.v1+json", config)
        entries.append(oci.write_blob(folder, manifest["mediaType"], manifest)
                       | {"platform": {"os": "linux", "architecture": architecture}})
    statement = oci.write_blob(folder, "application/vnd.in-toto+json", {"predicate": {}})
    unknown = {"os": "unknown", "architecture": "unknown"}
    config = oci.write_blob(folder, oci.MEDIA + "config.v1+json",
                            unknown | {"rootfs": {"type": "layers", "diff_ids": [statement["digest"]]}})
    attestation = {"schemaVersion": 2, "mediaType": entries[0]["mediaType"], "config": config, "layers": [statement]}
    entries.insert(0, oci.write_blob(folder, attestation["mediaType"], attestation) | {"platform": unknown})
    index = {"schemaVersion": 2, "mediaType": oci.MEDIA + "index.v1+json", "manifests": entries}
    top = oci.write_blob(folder, index["mediaType"], index)
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [top]}))
    return registry.push(f"oci:{folder}", f"sets/{name}:1", "--all", "--preserve-digests")


def read_blob(folder, entry):
    return json.loads((folder / "blobs" / entry["digest"].replace(":", "/")).read_text())


@pytest.mark.requirement("SPEC-v3 §9.5/declarations-platform-independent", "SPEC-v3 §9.3/manifest-fallback")
def test_a_set_has_one_descriptor_for_all_platforms(kitbox, registry, tmp_path):
    def workload(*provides):
        return descriptor(kind="workload", provides=list(provides))

    both = ["--platform", "linux/amd64,linux/arm64"]
    member = push_index(registry, tmp_path, "multi", {"amd64": workload("deb/a@1", "deb/b@1"),
                                                      "arm64": workload("deb/a@1", "deb/b@2")})
    assert kitbox.run("cat", "/machine", workload=member).out == oci.ARCHITECTURE
    index = build(kitbox, set_of(kitbox, member), *both)
    assert index.descriptor["provides"] == ["deb/a@1"]
    assert {name: (each.files["machine"].decode(), each.descriptor) for name, each in index.platforms.items()} == {
        name: (name, index.descriptor) for name in ("amd64", "arm64")}
    assert build(kitbox, "./team", "--platform", "linux/arm64").descriptor["provides"] == ["deb/a@1", "deb/b@2"]
    assert "no image for linux/s390x" in refusal(kitbox, "./team", "--platform", "linux/s390x")

    member = push_index(registry, tmp_path, "torn", {"amd64": workload("x@1"), "arm64": workload("x@2")})
    assert "one descriptor for all platforms" in refusal(kitbox, set_of(kitbox, member), *both)


@pytest.mark.no_sandbox
def test_the_example_set_lists_the_other_examples(kitbox, registry):
    registry.push_kit("example/hello:1.0.0", descriptor(kind="workload"), [building.base_files()], building.BASE_CONFIG)
    registry.push_kit("example/motd:1.0.0", descriptor())
    kitbox("kit", "build", places.SOURCE / "examples/gh", "-t", "localhost:5000/example/gh:1.0.0", "--push")
    kit = build(kitbox, places.SOURCE / "examples/team", "--build-arg", "registry=localhost:5000/example")
    kitbox("conformance", "kit", f"oci:{kit.layout}@{kit.digest}")
    assert kit.annotations[KIT + "capabilities"] == ",".join(
        capability(name)["type"] for name in ("credential@1", "network-policy@2"))


def test_a_new_kit_is_valid_and_is_kept_until_it_is_pushed(kitbox, registry):
    kitbox.use_empty_store()
    for kind in ("mixin", "workload", "set"):
        kitbox("kit", "init", kind, "--kind", kind)
        assert kitbox("kit", "validate", f"./{kind}").out.endswith(f"valid {kind}\n")
    assert "already holds a Kit" in kitbox("kit", "init", "mixin", status=1).err
    assert "neither empty nor an OCI layout" in refusal(kitbox, "./mixin", "-o", "oci:set")

    def built():
        kitbox("prune")
        return [row["name"] for row in kitbox("df", "--json").json()["usage"] if row["kind"] == "built"]

    name = "localhost:5000/new:0.1.0"
    digest = kitbox("kit", "build", "./mixin", "-t", name).out
    assert built() == [name]
    assert kitbox.run("ls", f"/{STAGED}", kits=[name], options=["--pull", "never"]).out == "mixin\n"
    assert kitbox("kit", "push", name).out == digest == kitbox("kit", "pull", name).out
    assert built() == []
    kitbox("kit", "build", "./mixin", "-t", "local")
    kitbox("prune", "--all")
    assert built() == []


def test_cosign_decides_which_kits_may_be_used(kitbox, publish):
    tools.provide(kitbox, "cosign")
    signed, unsigned = publish("signed", descriptor()), publish("unsigned", descriptor())
    password = {"COSIGN_PASSWORD": ""}
    kitbox.host("cosign", "generate-key-pair", env=password)
    kitbox.host("cosign", "sign", "--key", "cosign.key", "--yes", "--use-signing-config=false", "--tlog-upload=false",
                "--new-bundle-format=false", signed, env=password)
    verify = ["--verify-key", "cosign.pub", "--verify-without-log"]

    box = kitbox.create(kits=[signed], options=verify)
    assert "does not accept the signature" in kitbox("recreate", box.name, "--kit", unsigned, status=2).err
    assert "does not accept the signature" in refusal(kitbox, set_of(kitbox, signed, unsigned), *verify)
    kitbox("kit", "pull", *verify, unsigned, status=2)
    kitbox("kit", "pull", unsigned)
