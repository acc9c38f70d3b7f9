#include "init/trust_settings.h"

#include "base/fs.h"
#include "init/engine.h"
#include "init/trust.h"
#include "init/trust_files.h"
#include "trust/variables.h"

#define HEADING                                                                                                        \
    "# Made by kitbox at each start, so that programs trust the sandbox's CA. Remove this line to edit it.\n"

/*
 * sudo drops every variable that is not listed. Those that can make a program load code pass only with our own value,
 * so that a user whom sudo allows few commands gains nothing.
 */
static void write_sudoers(struct buf *out)
{
    TRUST_VARIABLES_EACH(variable)
    if (variable->names_bundle)
        buf_printf(out, "Defaults env_keep += \"%s\"\n", variable->name);
    else
        buf_printf(out, "Defaults env_keep += \"%s=%s\"\n", variable->name, variable->value);
}

/* For `su -`, sshd and whatever else starts a login shell with an empty environment. */
static void write_profile(struct buf *out)
{
    TRUST_VARIABLES_EACH(variable)
    if (variable->value)
        buf_printf(out, "export %s=\"${%s-%s}\"\n", variable->name, variable->name, variable->value);
}

static void write_podman(struct buf *out)
{
    buf_add_str(out, "[engine]\nruntime = \"runc\"\n[engine.runtimes]\nrunc = [\"" ENGINE_RUNC "\"]\n");
}

static void write_pip(struct buf *out)
{
    buf_add_str(out, "[global]\ncert = " TRUST_BUNDLE_PATH "\n");
}

static void write_conda(struct buf *out)
{
    buf_add_str(out, "ssl_verify: " TRUST_BUNDLE_PATH "\n");
}

/*
 * Python's certifi has a bundle of its own in each virtual environment, and obeys no variable. Python imports the first
 * module of this name on its path when it starts. Ours waits for certifi to be imported, takes itself off the path, and
 * imports the module that it has hidden. It must be valid in every version of Python.
 */
static void write_sitecustomize(struct buf *out)
{
    buf_add_str(out, "import os\n"
                     "import sys\n"
                     "\n"
                     "\n"
                     "def where():\n"
                     "    return os.environ.get('SSL_CERT_FILE') or '" TRUST_BUNDLE_PATH "'\n"
                     "\n"
                     "\n"
                     "def contents():\n"
                     "    with open(where(), encoding='ascii', errors='ignore') as bundle:\n"
                     "        return bundle.read()\n"
                     "\n"
                     "\n"
                     "def redirect(module):\n"
                     "    if module:\n"
                     "        module.where = where\n"
                     "        module.contents = contents\n"
                     "\n"
                     "\n"
                     "class CertifiFinder(object):\n"
                     "    def find_spec(self, name, path=None, target=None):\n"
                     "        if name != 'certifi.core':\n"
                     "            return None\n"
                     "        from importlib.machinery import PathFinder\n"
                     "        spec = PathFinder.find_spec(name, path)\n"
                     "        execute = spec and getattr(spec.loader, 'exec_module', None)\n"
                     "        if not execute:\n"
                     "            return None\n"
                     "\n"
                     "        def execute_and_redirect(module):\n"
                     "            execute(module)\n"
                     "            if module.__name__ == name:\n"
                     "                redirect(module)\n"
                     "\n"
                     "        spec.loader.exec_module = execute_and_redirect\n"
                     "        return spec\n"
                     "\n"
                     "\n"
                     "if sys.version_info >= (3, 5):\n"
                     "    sys.meta_path.insert(0, CertifiFinder())\n"
                     "    # A .pth file may have imported it already.\n"
                     "    redirect(sys.modules.get('certifi'))\n"
                     "    redirect(sys.modules.get('certifi.core'))\n"
                     "sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]\n"
                     "ours = sys.modules.pop(__name__)\n"
                     "try:\n"
                     "    import sitecustomize\n"
                     "except ImportError:\n"
                     "    sys.modules[__name__] = ours\n");
}

static const struct {
    const char *path;
    void (*write)(struct buf *out);
    mode_t mode; /* if not 0644 */
    bool is_for_engines;
} settings_files[] = {
    { "/etc/sudoers.d/kitbox-ca", write_sudoers, 0440 },
    { "/etc/profile.d/kitbox-ca.sh", write_profile },
    { "/etc/containers/containers.conf.d/00-kitbox-ca.conf", write_podman, .is_for_engines = true },
    { "/etc/pip.conf", write_pip },
    { "/etc/conda/condarc", write_conda },
    { TRUST_PYTHON_FOLDER "/sitecustomize.py", write_sitecustomize },
};

void trust_settings_install(void)
{
    bool runs_engines = access(ENGINE_RUNC, F_OK) == 0;
    /* For `sudo dockerd`, since sudo has a PATH of its own. */
    if (runs_engines && make_dirs("/usr/local/sbin", 0755) == 0)
        (void)!symlink(ENGINE_RUNC, "/usr/local/sbin/runc");
    TABLE_EACH(file, settings_files) {
        if (file->is_for_engines && !runs_engines)
            continue;
        AUTO_BUF struct buf present = { 0 }, text = { 0 };
        buf_add_str(&text, HEADING);
        file->write(&text);
        int r = store_read(file->path, &present);
        bool is_outdated = after_prefix(buf_str(&present), HEADING) && !streq(buf_str(&present), buf_str(&text));
        if (r != -ENOENT && !is_outdated)
            continue;
        r = store_write(file->path, buf_slice(&text));
        if (r == 0 && file->mode && chmod(file->path, file->mode) < 0)
            r = negative_errno();
        store_report(r, file->path);
    }
}

bool trust_settings_own(const char *path)
{
    TABLE_EACH(file, settings_files) {
        AUTO_BUF struct buf text = { 0 };
        if (streq(file->path, path))
            return store_read(path, &text) == 0 && after_prefix(buf_str(&text), HEADING);
    }
    return false;
}
