# Runs as root at every boot. Google leaves its output in the serial console.

now() { printf '%(%s)T' -1; }
fetch() { curl --silent --show-error --fail --connect-timeout 10 --max-time 600 "$@"; }
meta() { fetch --max-time 10 --header 'Metadata-Flavor: Google' "$METADATA/computeMetadata/v1/$1"; }
field() { tr -d '\n' | sed -n "s/.*\"$1\" *: *\"\([^\"]*\)\".*/\1/p"; }

api() {
    local token
    token=$(meta instance/service-accounts/default/token | field access_token)
    fetch --header "Authorization: Bearer $token" "$@"
}

# It needs only bash and curl, and goes on until the machine is gone.
deleter() {
    trap '' HUP INT TERM
    while kill -0 $$ && (($(now) < EXPIRY)); do sleep 1; done
    while true; do
        own=$(meta instance/name)
        for url in "${DELETE[@]}"; do # the other hosts first, while this one still can
            [[ $url == */"$own" ]] || api --request DELETE "$url"
        done
        for url in "${DELETE[@]}"; do
            [[ $url != */"$own" ]] || api --request DELETE "$url"
        done
        sleep 10
    done
}
deleter </dev/null >/dev/null 2>&1 &

# A folder is written as BUCKET/PREFIX, with the prefix already encoded for a URL.
get() { api --retry 5 "$STORAGE/download/storage/v1/b/${1%%/*}/o/${1#*/}$2?alt=media"; }
put() {
    api --retry 5 --output /dev/null --header 'Content-Type: text/plain' --data-binary @- \
        "$STORAGE/upload/storage/v1/b/${1%%/*}/o?uploadType=media&name=${1#*/}$2"
}
learn() { until meta "$1"; do sleep 1; done; }

rank=$(learn "$RANK_KEY")
rank=${rank##*-}
if [[ $PEERS_KEY ]]; then NODES=$(learn "$PEERS_KEY" | tr , '\n' | grep -c .); fi
root=$ROOT/$NAME-$rank
log=$root/boot.log
mkdir -p "$root" || exit
if [[ -e $root/ended ]] || get "$PLACE" released.txt >/dev/null 2>&1; then exit; fi
touch "$log"

export HOME=${HOME:-$root} PYTHONUNBUFFERED=1
export PYTHONPATH=$root/lib:$root/work${PYTHONPATH:+:$PYTHONPATH}
python=${PYTHON:-$root/venv/bin/python}
PATH=$(dirname "$python"):$PATH

# Copies its input, without the values of the secrets.
hide() {
    local line variable part
    while IFS= read -r line || [[ $line ]]; do
        for variable in "${SECRETS[@]%%=*}"; do
            while IFS= read -r part; do
                [[ -z $part ]] || line=${line//"$part"/***}
            done <<<"${!variable}"
        done
        printf '%s\n' "$line"
    done
}

read_secrets() {
    local entry value
    for entry in "${SECRETS[@]}"; do
        if ! value=$(api --retry 5 "${entry#*=}" | field data | tr _- /+ | base64 --decode); then
            echo "Cannot read ${entry#*=}; the account needs roles/secretmanager.secretAccessor."
            return 1
        fi
        # Under the second name, expkit knows to keep it out of logs.
        export "${entry%%=*}=$value" "EXPKIT_SECRET_OF_${entry%%=*}=$value"
    done
}

apt_install() {
    apt-get -qq -o DPkg::Lock::Timeout=600 update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install "$@"
}

install_packages() {
    python3 -m pip --version || apt_install python3-pip
    python3 -m pip install --quiet --upgrade --target "$root/uv" uv
    "$root/uv/bin/uv" venv --quiet --clear --seed --python "$PYTHON_VERSION" "$root/venv"
    "$root/uv/bin/uv" pip install --python "$python" \
        --requirement "$root/requirements.txt" --constraint "$root/constraints.txt"
    if [[ $GCSFUSE ]] && ! command -v gcsfuse; then
        local apt=https://packages.cloud.google.com/apt key=/usr/share/keyrings/expkit-gcsfuse.asc
        fetch --retry 5 --output "$key" "$apt/doc/apt-key.gpg"
        echo "deb [signed-by=$key] $apt gcsfuse-$(lsb_release -cs) main" \
            >/etc/apt/sources.list.d/expkit-gcsfuse.list
        apt_install gcsfuse
    fi
}

set_up() {
    get "$CODE_FOLDER" "$CODE" >"$root/code.tar.gz"
    mkdir -p "$root/work"
    tar --extract --gzip --no-same-owner --file "$root/code.tar.gz" --directory "$root"
    cd "$root/work"
    [[ $PYTHON ]] || install_packages
    "$python" --version
    env "${ENVIRONMENT[@]}" bash -e -o pipefail -c "$SETUP"
}

work() {
    set -e -o pipefail
    read_secrets
    if [[ ! -e $root/installed ]]; then
        # Not a plain pipe, which would wait for any server that the set-up leaves running.
        (set_up) > >(hide) 2>&1
        touch "$root/installed"
    fi
    cd "$root/work"
    exec "$python" -m expkit_launchers.cloud.agent "$PLACE_URL" --node-rank "$rank" \
        --nodes "$NODES" --ip "$(learn instance/network-interfaces/0/ip)" \
        --leaving "$root/leaving" "${OVERRIDES[@]}"
}

send_log() {
    local size
    size=$(wc -c <"$log")
    if [[ $size != "$sent" ]] && put "$PLACE" "boot-$rank.log" <"$log"; then sent=$size; fi
}

# Gives a last status to each job that would otherwise seem under way for ever.
close_jobs() {
    local job
    for job in "${JOBS[@]}"; do
        case $(get "$job" status.txt) in QUEUED | RUNNING) ;; *) continue ;; esac
        if [[ $1 == ERROR ]]; then
            printf '{"format": 1, "status": "ERROR", "error": "Host %s failed; see %s."}\n' \
                "$rank" "$PLACE_URL/boot-$rank.log" | put "$job" result.json
        fi
        echo "$1" | put "$job" status.txt
    done
}

# Only once, since a second signal tells a job not to save.
ask_to_leave() {
    if [[ ! -e $root/leaving ]]; then
        touch "$root/leaving"
        kill -TERM "$worker"
    fi
}

why='' sent=0 looked=0
rm -f "$root/leaving"
trap 'why=${why:-shutdown}; ask_to_leave' TERM
work </dev/null >>"$log" 2>&1 &
worker=$!
while kill -0 "$worker" 2>/dev/null; do
    sleep 0.5
    if [[ $why != preempted && $(meta instance/preempted 2>/dev/null) == TRUE ]]; then
        why=preempted
        echo "$why" | put "$PLACE" "notice-$rank.txt"
        ask_to_leave
    elif [[ -z $why ]] && (($(now) >= DEADLINE)); then
        why=deadline
        ask_to_leave
    elif ((SECONDS - looked >= 2)); then
        looked=$SECONDS
        send_log
    fi
done
if wait "$worker"; then why=${why:-finished}; else why=${why:-failed}; fi
send_log

if [[ $why == shutdown ]]; then exit; fi
touch "$root/ended"
if [[ $why == failed ]]; then
    close_jobs ERROR
elif ((rank == 0)); then
    close_jobs STOPPED
else
    sleep 20 # for host 0 to say how it ended
fi
echo "$why" | put "$PLACE" "ended-$rank.txt"
