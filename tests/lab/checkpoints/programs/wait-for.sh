#!/bin/sh
touch waiting
until test -e "$1"; do sleep 0.1; done
