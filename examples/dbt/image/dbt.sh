#!/bin/sh
# Clones $GIT_BASE_URL/$REPOSITORY and runs dbt in it, with these arguments.
#
#   REVISION                  a branch or tag; by default the repository's main one
#   PROJECT_DIR               the folder that holds dbt_project.yml; by default the root
#   GIT_TOKEN, GIT_USERNAME   for a private repository over HTTP(S)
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

# The helper reads the token from the environment, which keeps it out of URLs and process lists.
credentials='!f() { echo "username=${GIT_USERNAME:-git}"; echo "password=$GIT_TOKEN"; }; f'
clone=$(mktemp -d)
export GIT_TERMINAL_PROMPT=0
stoppable git ${GIT_TOKEN:+-c "credential.helper=$credentials"} clone --quiet --depth 1 \
    ${REVISION:+"--branch=$REVISION"} -- "${GIT_BASE_URL%/}/$REPOSITORY" "$clone"
cd "$clone/${PROJECT_DIR:-.}"
echo "$REPOSITORY at $(git rev-parse --short HEAD)"

if [ -f packages.yml ] || [ -f dependencies.yml ]; then
    stoppable dbt deps
fi
exec dbt "$@"
