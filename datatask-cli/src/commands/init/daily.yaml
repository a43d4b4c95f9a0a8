# yaml-language-server: $schema=../.schemas/pipeline.schema.json
#
# A pipeline runs steps in order, or side by side. Its reference is its path: hello/daily.

description: Greets everyone, then reports

# Remove the mark, and `datatask serve` runs it each day at 06:00 UTC.
# schedule: 0 6 * * *

# For every step, unless it or its task says otherwise.
defaults:
  timeout: 5m

tasks:
  # One instance for each item.
  - name: greet
    task: hello/greet
    for-each: [Ada, Grace]
    params:
      who: ${{ item }}

  # A step can hold its own task.
  - name: report
    after: [greet]
    manifest:
      name: report
      image: alpine:3.22
      env:
        GREETED: ${{ steps.greet.outputs.greeted }}
      script: echo "Greeted $GREETED"
