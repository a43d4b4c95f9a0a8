#!/bin/sh
# Clones $GIT_BASE_URL/$REPOSITORY and runs dbt in it, with these arguments.
#
#   REVISION                  a branch, a tag or a commit's full id; by default the main branch
#   PROJECT_DIR               the folder that holds dbt_project.yml; by default the root
#   GIT_TOKEN, GIT_USERNAME   for private repositories, and Git packages, on that host over HTTP(S)
#
# datatask_dbt.py starts dbt, and names the variables that it takes.
set -eu
: "${REPOSITORY:?set it in env to the name of the Git repository that holds the dbt project}"
: "${GIT_BASE_URL:?set it in env, or as a build argument, to the URL under which repositories live}"

# A container's first process ignores signals that it does not trap, and a shell runs a trap only
# between commands or during `wait`.
stoppable() {
    "$@" &
    trap 'kill $!; exit 130' INT TERM
    wait $!
}

# Gives the token to every Git command, those of `dbt deps` included, for the host of GIT_BASE_URL
# alone. The helper reads it from the environment, which keeps it out of URLs and process lists.
share_token() {
    host=${GIT_BASE_URL#*://}
    host=${host%%/*}
    index=${GIT_CONFIG_COUNT:-0}
    helper='!f() { echo "username=${GIT_USERNAME:-git}"; echo "password=$GIT_TOKEN"; }; f'
    export "GIT_CONFIG_KEY_$index=credential.${GIT_BASE_URL%%://*}://${host##*@}.helper" \
        "GIT_CONFIG_VALUE_$index=$helper" GIT_CONFIG_COUNT=$((index + 1))
}

# `git clone` takes only a branch or a tag.
fetch_commit() { # HASH_FUNCTION
    git init --quiet --initial-branch=main --object-format="$1"
    git remote add -- origin "$url"
    stoppable git fetch --quiet --depth 1 origin "$REVISION"
    git checkout --quiet FETCH_HEAD
}

clone() {
    stoppable git -c advice.detachedHead=false clone --quiet --depth 1 \
        ${REVISION:+"--branch=$REVISION"} -- "$url" . && return
    case ${REVISION:-} in
    '' | *[!0-9a-f]*) ;;
    *) echo "if REVISION is a commit, give its full id: Git cannot fetch a shortened one" >&2 ;;
    esac
    exit 128
}

export GIT_TERMINAL_PROMPT=0
case ${GIT_TOKEN:+$GIT_BASE_URL} in http://* | https://*) share_token ;; esac
url=${GIT_BASE_URL%/}/$REPOSITORY
cd "$(mktemp -d)"
case ${REVISION:-} in
'' | *[!0-9a-f]*) clone ;;
*) case ${#REVISION} in 40) fetch_commit sha1 ;; 64) fetch_commit sha256 ;; *) clone ;; esac ;;
esac
commit=$(git rev-parse HEAD)
echo "$REPOSITORY at $commit"
[ -z "${DATATASK_OUTPUT:-}" ] || echo "commit=$commit" >>"$DATATASK_OUTPUT"
cd "./${PROJECT_DIR:-}"

if [ -f packages.yml ] || [ -f dependencies.yml ]; then
    stoppable dbt deps
fi
exec datatask_dbt.py "$@"
