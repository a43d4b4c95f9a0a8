description: Serves the documentation of the last good run of shop/refresh.
type: service
image: busybox:1
script: trap exit TERM; httpd -f -p 8080 -h /site & wait
container-port: 8080
volumes: [{name: shop-docs, path: /site, read-only: true}]
