# Copy this to .github/workflows/test.yml. It expects bx's package at tools/bx.deb in the repository.
name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y ./tools/bx.deb
      - name: Let bx make user namespaces, which Ubuntu's AppArmor otherwise refuses
        run: sudo apparmor_parser -r /usr/share/doc/bx/examples/apparmor/bx
      - run: bx run -p dev -- make test
