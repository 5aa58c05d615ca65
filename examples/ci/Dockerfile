# Runs a project's tests under bx, inside Docker. Put bx.deb beside this file, and then run:
#   docker build -t with-bx .
#   docker run --rm --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
#       --security-opt systempaths=unconfined --user "$(id -u):$(id -g)" -v "$PWD:/project" with-bx
FROM debian:12
COPY bx.deb /tmp/
RUN apt-get update && apt-get install -y make /tmp/bx.deb
ENV HOME=/tmp
WORKDIR /project
CMD bx run -p dev -- make test
