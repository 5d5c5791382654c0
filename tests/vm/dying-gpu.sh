#!/bin/sh
# Stands in for rescl-vm-gpu, and dies when it should serve.
[ "$1" != serve ] || exit 9
