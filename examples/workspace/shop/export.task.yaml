description: Stands for a job that starts whenever daily_revenue is rebuilt and passes its tests.
triggers: [{dataset: main.daily_revenue}]
image: busybox:1
cmd: [echo, "exporting the revenue of ${{ run.scheduled-date }}"]
