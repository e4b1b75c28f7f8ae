#!/usr/bin/env bash
# Gathers built programs and all that they need into a folder that can be moved to another machine.
# usage: gpu_bundle.sh BUILD_DIR BUNDLE_DIR PROGRAM ...
#
# The gpu-bundle preset gives each program an RPATH of $ORIGIN/../lib. Unlike a RUNPATH, that also serves the libraries
# which the copied libraries need.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$1
bundle=$2
most_megabytes=40
# These must be the other machine's own: glibc, the compiler's runtime and NVIDIA's libraries.
left_out='^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cuda|cublas.*|cudnn.*|nccl|trainer))\.so'

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib}
for program in "${@:3}"; do cp "$build/bin/$program" "$bundle/bin"; done
cp "$build"/lib/{libtrainer,libtrainer_cuda}.so "$bundle/lib"
strip "$bundle"/{bin,lib}/*

ldd "$bundle"/{bin,lib}/* | awk '$2 == "=>" { print $1, $3 }' | sort -u | while read -r name path; do
  if [[ $name =~ $left_out ]]; then continue; fi
  if [[ ! -f $path ]]; then
    echo "The bundle needs $name, which the loader does not find." >&2
    exit 1
  fi
  cp --dereference "$path" "$bundle/lib/$name"
done

(cd "$root" && cp --parents --recursive tests/models/fixtures bench/peers/*.py "$bundle")
cp "$root/scripts/gpu_check.sh" "$bundle/gpu-check"

cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
{
  echo "libtrainer $(git -C "$root" describe --always --dirty 2>/dev/null || echo 'outside git'), built $(date -u +%F)"
  echo "nvcc $("$(cached CUDAToolkit_NVCC_EXECUTABLE)" --version | grep -o 'V[0-9.]*$')"
  awk '$1 == "#define" && $2 ~ /^CUDNN_(MAJOR|MINOR)$/ { v = v dot $3; dot = "." } END { print "cuDNN headers", v }' \
    "$(cached CUDNN_INCLUDE_DIR)/cudnn_version.h"
  awk '$1 == "#define" && $2 ~ /^NCCL_(MAJOR|MINOR)$/ { v = v dot $3; dot = "." } END { print "NCCL header", v }' \
    "$(cached NCCL_INCLUDE_DIR)/nccl.h"
  echo "built with $(getconf GNU_LIBC_VERSION)"
} >"$bundle/versions.txt"

bytes=$(du --summarize --bytes "$bundle" | cut -f1)
echo "$bundle: $((bytes / 1000000)) MB. Copy it to a machine with a GPU, and run its gpu-check." >&2
if ((bytes >= most_megabytes * 1000000)); then
  echo "That is over the limit of $most_megabytes MB." >&2
  exit 1
fi
