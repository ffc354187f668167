#!/bin/sh
# A compiler launcher for builds of llama.cpp that are tested and never timed. It halves their build
# time by optimising only ggml, and the files where inlining could hide a call from the plug-in.
case "$*" in
*ggml/src/*.c* | *sampl*.cpp* | *llama-context.cpp* | *server-context.cpp*) exec "$@" ;;
*) exec "$@" -O0 ;;
esac
