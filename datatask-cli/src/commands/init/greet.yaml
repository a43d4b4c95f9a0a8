# yaml-language-server: $schema=../.schemas/task.schema.json
#
# A task is one job in a container. Its reference is its path: hello/greet.

description: Greets someone

# Defaults, which `--param who=you` or a pipeline's step can change.
params:
  who: world

image: alpine:3.22

# Values reach the script as variables, so they stay text.
env:
  WHO: ${{ params.who }}
  YESTERDAY: ${{ run.scheduled-date - 1d }}

script: |
  echo "Hello, $WHO. Yesterday was $YESTERDAY."
  # A line in this file is an output, which later steps can use.
  echo "greeted=$WHO" >> "$DATATASK_OUTPUT"
