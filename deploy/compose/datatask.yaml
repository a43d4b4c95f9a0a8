executor: docker
state: /var/lib/datatask
retention: 90d
# url: https://jobs.example.com
# allow-host: jobs.example.com

# `datatask token new NAME --role admin` prints a line to put here. With none, the server does not start.
users:
