#!/usr/bin/env bash
# Installs expkit as its users do, each time into a new environment outside the checkout, and runs
# it from an empty folder with nothing else on PATH.
#
#     tests/installs.sh [wheel] [sdist] [git] [extras] [lowest]       # default: all five
#
# `git` installs the last commit; the others install the working tree. To save time and disk, torch
# and its CUDA libraries are hard links into .venv (for `lowest`, .venv-xla) where that exists.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
env=$work/env
python=${PYTHON:-python3}
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
PIP_CACHE_DIR=${PIP_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/pip}
export PIP_CACHE_DIR XDG_CACHE_HOME=$work/cache HF_HUB_OFFLINE=1 NO_GCE_CHECK=true
export GCSFS_NO_TELEMETRY=1 GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT=false
tiny=(model=small_cnn trainer.max_steps=2)

say() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }
install() { "$work/tools/bin/pip" --python "$env/bin/python" install --quiet --no-compile "$@"; }

new_environment() {
    rm -rf "$env"
    "$python" -m venv --without-pip "$env"
    local heavy packages=("$env"/lib/python*/site-packages)
    for heavy in "$root/$1"/lib/python*/site-packages/{torch{,-*,gen,vision*},functorch,nvidia*,triton*}; do
        if [[ -e $heavy ]]; then
            cp -al "$heavy" "${packages[0]}" 2>/dev/null || cp -a "$heavy" "${packages[0]}"
        fi
    done
}

empty_folder() { cd "$(mktemp -d -p "$work")"; }
expkit() { PATH=$env/bin "$env/bin/expkit" "$@"; }

headline() {
    empty_folder
    expkit train strategy=fsdp data=wds_gcs -m "$@"
}

# Runs its arguments beside a stand-in for Google's APIs, in which every list is empty.
with_empty_cloud() {
    PATH=$env/bin "$env/bin/python" - "$@" <<'PYTHON'
import http.server, subprocess, sys, threading

class Empty(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b"{}")

server = http.server.HTTPServer(("127.0.0.1", 0), Empty)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call([*sys.argv[1:], f"hardware.endpoint=http://127.0.0.1:{server.server_port}"]))
PYTHON
}

# Runs a command that needs an extra. The arguments are the extra's name, and a run to export.
use_extra() {
    case $1 in
    text)
        mkdir -p texts encoder
        (echo text,label && printf 'good %s,yes\nbad %s,no\n' {1..80}) >texts/train.csv
        printf '%s\n' '[PAD]' '[UNK]' '[CLS]' '[SEP]' '[MASK]' good bad >encoder/vocab.txt
        echo '{"model_type": "bert", "hidden_size": 12, "num_hidden_layers": 1}' >encoder/config.json
        expkit train task=text_classification dataset.path=texts model=hf model.name=encoder \
            model.pretrained=false trainer.max_steps=2
        ;;
    gcp) with_empty_cloud expkit gc hardware.project=empty-project ;;
    sweep)
        expkit train -m hydra/sweeper=optuna hydra.sweeper.n_trials=1 \
            'optimizer.lr=interval(0.001,0.1)' "${tiny[@]}"
        ;;
    onnx) expkit export "$2" --format onnx --out model.onnx ;;
    esac
}

# The wheel and no extra. It is installed once, and linked from then on.
plain_environment() {
    if [[ -d $work/plain ]]; then
        rm -rf "$env"
        cp -al "$work/plain" "$env"
    else
        new_environment .venv
        install "$wheel"
        cp -al "$env" "$work/plain"
    fi
}

check_wheel() {
    plain_environment
    headline
}

check_sdist() {
    new_environment .venv
    install "$work"/dist/*.tar.gz
    headline trainer.max_steps=2
}

check_git() {
    new_environment .venv
    install "git+file://$root"
    headline trainer.max_steps=2
}

check_extras() {
    plain_environment
    empty_folder
    expkit train "${tiny[@]}" run.dir=run
    local extra
    for extra in text gcp sweep onnx; do
        say "without, then with, the extra $extra"
        plain_environment
        if use_extra "$extra" run >said.txt 2>&1 || ! grep -F "expkit[$extra]" said.txt; then
            cat said.txt
            echo "That should have failed, naming the extra $extra." >&2
            exit 1
        fi
        install "${wheel}[$extra]"
        use_extra "$extra" run
    done
}

check_lowest() {
    new_environment .venv-xla
    # Each lower bound as a pin; torch's allow the patch release that .venv-xla holds.
    sed -E 's/\[\w+\]//' "$root/pyproject.toml" | grep -oP '"\K[\w-]+>=[\d.]+' |
        sed -E 's/>=/==/; /^torch(vision|-xla)?==/s/$/.*/' >"$work/lowest.txt"
    install --constraint "$work/lowest.txt" "${wheel}[text,gcp,sweep,onnx]"
    headline trainer.max_steps=2 run.dir=sweep
    local extra
    for extra in text gcp sweep onnx; do use_extra "$extra" sweep/0; done
}

"$python" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet --no-compile hatchling
(cd "$root" && "$work/tools/bin/hatchling" build --directory "$work/dist")
wheel=$(echo "$work"/dist/*.whl)

(($#)) || set -- wheel sdist git extras lowest
for check in "$@"; do
    say "$check"
    "check_$check"
done
say "passed: $*"
