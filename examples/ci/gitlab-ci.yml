# .gitlab-ci.yml, for a repository that keeps bx's package at tools/bx.deb.
# A runner of the Docker kind needs this in its config.toml, and need not be privileged:
#   [runners.docker]
#   security_opt = ["seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"]
test:
  image: debian:12
  script:
    - apt-get update && apt-get install -y make ./tools/bx.deb
    - bx run -p dev -- make test
