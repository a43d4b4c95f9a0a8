description: Shows that the server can run a step
image: busybox:1
script: echo "Hello from $(hostname)"
