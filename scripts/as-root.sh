# shellcheck shell=bash
# Starts the calling script again through sudo, with the settings that it needs, unless it runs as root.
become_root() {
    [ "$EUID" -ne 0 ] || return 0
    local name settings=()
    for name in $(compgen -e); do
        case $name in
        KITBOX_* | PYTEST_* | NO_COLOR | *_proxy) settings+=("$name=${!name}") ;;
        esac
    done
    echo "$0 needs root, so it runs through sudo." >&2
    exec sudo -H env "${settings[@]}" "$0" "$@"
}
