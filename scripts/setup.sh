# shellcheck shell=bash
# What ./run needs from the machine: packages, and a number of jobs.

# The packages of Debian 12 or later and Ubuntu 24.04 or later, by what needs them.
declare -A packages=(
  [build]="g++ cmake ninja-build pkg-config ccache libfmt-dev libhwy-dev librandom123-dev libzip-dev
           nlohmann-json3-dev libcli11-dev libhdf5-dev
           libdeflate-dev zlib1g-dev libxxhash-dev
           libfast-float-dev libutf8proc-dev
           libjpeg-dev libpng-dev"
  [test]="libgtest-dev librapidcheck-dev libboost-context-dev libopenmpi-dev openmpi-bin"
  [bench]="libbenchmark-dev"
  [fuzz]="clang libclang-rt-dev llvm"
  [lint]="clang-format clang-tidy git"
  [python]="python3-venv"
)

# require GROUP ...: installs what is missing from these groups of packages.
require() {
  local group package installed wanted=() missing=() as_root=()
  for group in "$@"; do
    for package in ${packages[$group]}; do wanted+=("$package"); done
  done
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. It needs your system's packages for: ${wanted[*]}" >&2
    return
  fi
  # A package also counts if another provides it, as pkgconf does pkg-config.
  installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides}\n' |
    sed -n 's/^installed //p' | tr -s ', ' '\n')
  for package in "${wanted[@]}"; do
    grep -qxF -- "$package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if (($(id -u) != 0)); then
    as_root=(sudo)
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
  fi
  echo "Installing ${missing[*]}" >&2
  # One broken third-party source fails the update, yet the packages may be there.
  "${as_root[@]}" apt-get update -qq >&2 || echo "apt-get update failed. Trying with the lists as they are." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# CMAKE_BUILD_PARALLEL_LEVEL, or one job for each core and each GiB that the machine and its container allow.
job_count() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local jobs limit file quota period limits=()
  jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  if [[ -r /proc/meminfo ]]; then limits+=("$(awk '/^MemAvailable:/ { print int($2 / 1048576) }' /proc/meminfo)"); fi
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if [[ -r $file && $(<"$file") =~ ^[0-9]+$ ]]; then limits+=($(($(<"$file") >> 30))); fi
  done
  if [[ -r /sys/fs/cgroup/cpu.max ]] && read -r quota period </sys/fs/cgroup/cpu.max && [[ $quota != max ]]; then
    limits+=($(((quota + period - 1) / period)))
  fi
  for limit in "${limits[@]}"; do
    if [[ -n $limit ]] && ((limit < jobs)); then jobs=$limit; fi
  done
  echo $((jobs > 0 ? jobs : 1))
}
