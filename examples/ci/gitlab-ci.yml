# Copy this to .gitlab-ci.yml. It expects bx's package at tools/bx.deb in the repository.
# A runner with the Docker executor need not be privileged, but needs this in its config.toml:
#   [runners.docker]
#   security_opt = ["seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"]
test:
  image: debian:12
  script:
    - apt-get update && apt-get install -y make ./tools/bx.deb
    - bx run -p dev -- make test
