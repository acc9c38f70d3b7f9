/*
 * Layers in a real store. A layer is written as words: "a/" is a folder, "a>b" a symbolic link, "a=b" a hard
 * link, and anything else a file that holds its own name. "|" separates the layers of a Kit.
 */
#include "unit.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/process.h"
#include "image/helper/confine.h"
#include "image/helper/decoder.h"
#include "image/store.h"
#include "image/writer.h"

static char home[] = "/var/tmp/kitbox-test-layers-XXXXXX";
static struct idmap map = { .kind = IDMAP_SINGLE };

static int write_name(void *name, int fd, UNUSED struct error *err)
{
    return write_all(fd, name, strlen(name));
}

static void write_words(struct writer *writer, struct slice words)
{
    for (struct slice word; slice_take_field(&words, ' ', &word);) {
        AUTO_FREE char *name = slice_dup(word);
        if (word.len == 0)
            continue;
        struct layer_entry entry = {
            .path = name, .attributes.mode = 0755, .write_content = write_name, .context = name
        };
        entry.kind = name[word.len - 1] == '/' ? ENTRY_FOLDER : ENTRY_FILE;
        char *arrow = strpbrk(name, ">=");
        if (arrow) {
            entry.kind = *arrow == '>' ? ENTRY_SYMLINK : ENTRY_HARD_LINK;
            entry.target = arrow + 1;
            *arrow = '\0';
        }
        AUTO_ERROR struct error err = { 0 };
        if (writer_add(writer, &entry, &err) < 0)
            fail_msg("%s", err.message);
    }
}

static json_t *make_layer(struct slice words)
{
    json_t *layer = json_pack("{s:s%}", "digest", words.data, words.len);
    AUTO_FREE char *folder = store_layer_folder(layer, &map);
    AUTO_ERROR struct error err = { 0 };
    AUTO_WORK struct store_work work = STORE_WORK_INIT;
    AUTO_CLOSE int files = -1;
    int r = store_layer_begin(folder, &map, &work, &files, &err);
    if (r == -EEXIST)
        return layer;
    assert_int_equal(r, 0);

    AUTO_WRITER struct writer *writer = writer_new(files, false);
    AUTO_BUF struct buf inventory = { 0 };
    write_words(writer, words);
    assert_int_equal(writer_finish(writer, &inventory, &err), 0);
    AUTO_CLOSE int fd = store_layer_create_inventory(&work, &err);
    assert_int_equal(write_all(fd, inventory.data, inventory.len), 0);
    assert_int_equal(store_layer_commit(&work, folder, &err), 0);
    return layer;
}

static json_t *make_layers(const char *text)
{
    json_t *layers = json_array();
    for (struct slice rest = slice_of(text), words; slice_take_field(&rest, '|', &words);)
        json_array_append_new(layers, make_layer(slice_trim(words)));
    return layers;
}

/* The mixin comes first, as it does in a plan whose workload requires it. */
static json_t *make_kits(const char *workload, const char *mixin)
{
    return json_pack("[{s:s, s:s, s:o}, {s:s}, {s:s, s:s, s:o}]", "ref", "tool", "kind", "mixin", "layers",
                     make_layers(mixin), "ref", "./folder", "ref", "base", "kind", "workload", "layers",
                     make_layers(workload));
}

static void files_are_read_as_overlayfs_shows_them(UNUSED void **state)
{
    static const struct {
        const char *layers, *path, *content;
        int result;
    } cases[] = {
        { "etc/a | ./etc/a | etc/b", "/etc/a", "./etc/a" },
        { "etc/a | etc-x etc.x etc0 etc/a-b etc/A/z", "etc/a", "etc/a" },
        { "usr/lib/a lib>usr/lib | etc/a>../../lib/./a", "/etc/a", "usr/lib/a" },
        { "usr/lib/a | x/l>/usr/lib", "/x/l/../lib/a", "usr/lib/a" },
        { "a | b=a | c=b .wh.a", "/c", "a" },
        { "a b=a ./a", "/b", "a" },
        { "etc/a .wh.etc", "/etc/a", "etc/a" },
        { "etc/a | etc/.wh.a", "/etc/a", .result = -ENOENT },
        { "etc/a | .wh.etc | etc/b", "/etc/a", .result = -ENOENT },
        { "etc/d/a | etc/d/b etc/.wh..wh..opq", "/etc/d/a", .result = -ENOENT },
        { "etc/a | .wh.etc etc/b", "/etc/a", .result = -ENOENT },
        { "etc/a | .wh..wh..opq", "/etc/a", .result = -ENOENT },
        { "etc/a | etc", "/etc/a", .result = -ENOENT },
        { "a>/etc/passwd", "/a", .result = -ENOENT },
        { "a>b b>a", "/a", .result = -ELOOP },
        { "etc/", "/etc", .result = -EISDIR },
        { "a-name-past-the-limit", "/a-name-past-the-limit", .result = -EFBIG },
    };
    TABLE_EACH(row, cases) {
        AUTO_JSON json_t *layers = make_layers(row->layers);
        AUTO_BUF struct buf content = { 0 };
        AUTO_ERROR struct error err = { 0 };
        int r = image_read_file(layers, &map, row->path, 16, &content, &err);
        if (r != row->result || (r == 0 && !streq(buf_str(&content), row->content)))
            fail_msg("%s: %s", row->layers, err.message ?: buf_str(&content));
    }
}

static void kits_share_only_folders(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { "d/ d/a", "d/ d/b", NULL },
        { "d/a", "d/.wh.b .wh.da e/.wh..wh..opq", NULL },
        { "d/a | d/.wh.a", "d/a", NULL },
        { "d/a | d/.wh.a", "d/.wh..wh..opq", NULL },
        { "d/a | d/.wh..wh..opq d/b", "d/a", NULL },
        { "d | d/", "d/a", NULL },
        { "d/a", "d/a", "tool replaces /d/a, which base ships" },
        { "d/a", "a/b/c /d/x/../a", "replaces /d/a" },
        { "d/a", "l>d l/a", "replaces /d/a" },
        { "d/a", "d", "replaces /d," },
        { "d/", "d>e", "replaces /d," },
        { "d", "d/a", "replaces /d," },
        { "bin>usr/bin", "bin/tool", "link's target, usr/bin" },
        { "d/a", "d/.wh.a", "deletes /d/a" },
        { "d/a", ".wh.d | d/b", "deletes /d," },
        { "d/a d/b | d/.wh.a", "d/.wh..wh..opq | d/c", "deletes /d/b" },
        { "d/a", ".wh..wh..opq", "deletes /d," },
    };
    TABLE_EACH(row, cases) {
        AUTO_JSON json_t *kits = make_kits((*row)[0], (*row)[1]);
        AUTO_ERROR struct error err = { 0 };
        int r = image_check_collisions(kits, &map, &err);
        if ((*row)[2] ? r == 0 || !err.refused || !strstr(err.message, (*row)[2]) : r != 0)
            fail_msg("%s under %s: %s", (*row)[0], (*row)[1], err.message ?: "no collision");
    }
}

static void a_stack_names_each_needed_layer_once(UNUSED void **state)
{
    AUTO_JSON json_t *kits = make_kits("old | .wh..wh..opq | d/a | b | d/a", "d/m");
    AUTO_JSON json_t *expected = make_layers(".wh..wh..opq | b | d/a | d/m");
    AUTO_STRV struct strv folders = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(image_stack(kits, &map, &folders, &err), 0);
    assert_int_equal(folders.len, json_array_size(expected));
    JSON_EACH(layer, expected) {
        AUTO_FREE char *folder = store_layer_folder(layer, &map), *path = path_join(folder, LAYER_FILES);
        assert_string_equal(folders.items[layer_index], path);
    }
}

static void a_damaged_inventory_is_never_read_out_of_bounds(UNUSED void **state)
{
    struct tree tree;
    struct node *folder, *file;
    AUTO_ERROR struct error err = { 0 };
    AUTO_BUF struct buf bytes = { 0 };
    tree_init(&tree);
    assert_int_equal(tree_add(&tree, tree.top, "a", ENTRY_FOLDER, NULL, &folder, &err), 0);
    assert_int_equal(tree_add(&tree, folder, "b", ENTRY_FILE, NULL, &file, &err), 0);
    tree_write_inventory(&tree, &bytes);
    tree.entries = LAYER_MAX_ENTRIES;
    assert_int_equal(tree_add(&tree, folder, "c", ENTRY_FILE, NULL, &file, &err), -E2BIG);
    tree_free(&tree);

    size_t found = 0;
    for (size_t at = 0; at < bytes.len; at++) {
        AUTO_FREE char *copy = memcpy(xmalloc(bytes.len), bytes.data, bytes.len);
        copy[at] = (char)~copy[at];
        struct inventory inventory;
        bool hidden;
        if (inventory_parse((struct slice){ copy, bytes.len }, &inventory))
            found += inventory_find(&inventory, "/a/b", &hidden) != NULL;
    }
    assert_in_range(found, 1, bytes.len - 1);
}

static ssize_t decode(struct slice blob, char *out, size_t capacity, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("blob", MFD_CLOEXEC);
    assert_int_equal(pwrite(fd, blob.data, blob.len, 0), blob.len);
    AUTO_DECODER struct decoder *decoder = decoder_new(fd);
    return decoder_read(decoder, out, capacity, err);
}

static void zstd_frames_are_joined_and_must_be_whole(UNUSED void **state)
{
    char blob[256] = "\x50\x2a\x4d\x18\x01\0\0\0x", out[16] = "";
    size_t len = 9; /* a frame to skip */
    len += ZSTD_compress(blob + len, sizeof blob - len, "one", 3, 1);
    len += ZSTD_compress(blob + len, sizeof blob - len, "two", 3, 1);
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(decode((struct slice){ blob, len }, out, sizeof out, &err), 6);
    assert_string_equal(out, "onetwo");
    assert_int_equal(decode((struct slice){ blob, len - 1 }, out, sizeof out, &err), -EBADMSG);
    assert_int_equal(decode((struct slice){ blob, len + 8 }, out, sizeof out, &err), -EBADMSG);
}

/* One bit for each thing that works. Those that a writer should have are high, so that no crash looks like it. */
static int abilities(int root)
{
    int executable = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
    AUTO_CLOSE int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int outside = open(home, O_PATH | O_CLOEXEC),
                   inside = open("made", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    return (fchmod(root, 0700) == 0) << 6 | (inside >= 0) << 5 | (outside >= 0) << 1 | (sock >= 0) << 2 |
           executable << 3 | (kill(0, 0) == 0) << 4;
}

static int abilities_of_child(bool confined, enum confinement confinement)
{
    pid_t pid = fork();
    if (pid == 0) {
        struct error err = { 0 };
        int root = open_dir_at(AT_FDCWD, home);
        _exit((confined ? confine_to_layer(root, &map, confinement, &err) : fchdir(root)) < 0 ? 255 : abilities(root));
    }
    return spawn_wait(pid);
}

static void the_unpacker_can_only_make_files(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int userns = idmap_open_userns(&map, &err);
    if (userns < 0) {
        print_message("%s\n", err.message);
        skip();
    }
    assert_int_equal(abilities_of_child(true, MAY_READ), 0);
    assert_int_equal(abilities_of_child(true, MAY_WRITE), 0x60);
    assert_int_equal(abilities_of_child(false, MAY_WRITE), 0x7e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_read_as_overlayfs_shows_them),
        cmocka_unit_test(kits_share_only_folders),
        cmocka_unit_test(a_stack_names_each_needed_layer_once),
        cmocka_unit_test(a_damaged_inventory_is_never_read_out_of_bounds),
        cmocka_unit_test(zstd_frames_are_joined_and_must_be_whole),
        cmocka_unit_test(the_unpacker_can_only_make_files),
    };
    if (!mkdtemp(home))
        return EXIT_FAILURE;
    env_use(environ);
    env_set(ENV_KITBOX_HOME, home);
    map.uid.own = geteuid();
    map.gid.own = getegid();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return remove_tree_at(AT_FDCWD, home) < 0 ? EXIT_FAILURE : failures;
}
