#!/bin/sh
# Gather every wheel that a gateway needs, to install where there is no internet.
# Usage: offline-set.sh x86_64|aarch64 FOLDER [PYTHON_VERSION [cpu|gpu]]
set -eu
case "${1:-}:${2:+given}" in
  x86_64:given | aarch64:given) ;;
  *) echo "usage: $0 x86_64|aarch64 FOLDER [PYTHON_VERSION [cpu|gpu]]" >&2; exit 2 ;;
esac
arch=$1 out=$2 version=${3:-3.11} extra=${4:-cpu} python=${PYTHON:-python3}
root=$(cd "$(dirname "$0")/../.." && pwd)
if [ -n "$(ls -A "$out" 2>/dev/null)" ]; then
  echo "$out is not empty: name a new folder, so that no old wheel joins the set" >&2
  exit 1
fi

# Built from a copy: a stale build/ folder would put deleted modules into the wheel.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(cd "$root" && cp -R pyproject.toml README.md deploy edge_runtime export training "$work")
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$work/wheel" "$work"
wheel=$(echo "$work"/wheel/*.whl)

# onnxruntime needs glibc 2.28. pip takes each platform tag literally, so the older ones are listed.
set -- --platform "manylinux2014_$arch"
for minor in $(seq 17 28); do set -- "$@" --platform "manylinux_2_${minor}_$arch"; done
"$python" -m pip download --quiet --only-binary :all: --python-version "$version" "$@" \
  --dest "$out" "${wheel}[$extra]"
(cd "$out" && sha256sum -- *.whl > SHA256SUMS)
echo "On the gateway: pip install --no-index --find-links FOLDER 'liftwatch[$extra]'"
