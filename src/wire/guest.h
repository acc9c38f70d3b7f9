/*
 * kitbox-init's parts in a microVM. The host packs it into an initramfs, with the modules that a boot needs and
 * GUEST_CONFIG:
 *
 *   {modules: [path], hostname, home, uid, gid, privileged, disposable, engine, usb, hostPrograms,
 *    shares: [{target, readOnly, export?, size?, mode?}]}
 *
 * A share with an `export` is the folder in that virtiofs export which has its index for a name. The others are tmpfs.
 */
#pragma once

#define GUEST_INIT "/init"
#define GUEST_MODPROBE "/modprobe"
#define GUEST_CONFIG "/config"
#define GUEST_PORT "kitbox"

#define EXPORT_SYSTEM "system" /* has "root" and "modules" */
#define EXPORT_CACHED "cached" /* a file in EXPORT_SYSTEM; see init/guest_cache.h */
#define EXPORT_FOLDERS "folders"
#define EXPORT_WATCHED "watched" /* a file in EXPORT_FOLDERS, if the host reports changes there */
#define EXPORT_VOLUMES "volumes"
#define DISK_ROOT "root"
#define DISK_ENGINE "engine"

#define GUEST_SYSTEM "/" EXPORT_SYSTEM
#define GUEST_FOLDERS "/" EXPORT_FOLDERS
#define GUEST_MODULES GUEST_SYSTEM "/modules"
#define GUEST_USB_NODES "hidraw*,ttyACM*,ttyUSB*,video*" /* in /dev, beside bus/usb */

/* What the `host` workload takes from the host beside /usr, on both back ends. */
#define HOSTROOT_CA_FOLDER "usr/local/share/ca-certificates"
#define HOSTROOT_ETC_FOLDERS "/etc/{alternatives,fonts,java*,terminfo}/"
