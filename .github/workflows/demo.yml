# The Action, on the example suite. evalrun.yaml starts the bundled server, so no secret is needed.
name: Demo

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  demo:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    strategy:
      fail-fast: false
      matrix:
        kind: [safety, normal]
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: ./
        with:
          args: --kind ${{ matrix.kind }}
          key: ${{ matrix.kind }}
