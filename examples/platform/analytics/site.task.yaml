description: Serves the documentation of the last good build.
type: service
image: busybox:1
script: trap exit TERM; httpd -f -p 8080 -h /data/site & wait
container-port: 8080
volumes: [{name: warehouse, path: /data, read-only: true}]
