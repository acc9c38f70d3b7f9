#!/bin/sh
echo "Hello, $GREETING. This sandbox holds these Kits:"
ls /usr/share/sandbox/kit
[ ! -e /opt/motd/message ] || cat /opt/motd/message
