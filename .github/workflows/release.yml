# On a tag such as v0.1.0, builds the packages, checks them, and attaches them to a release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 180
    steps:
      # Without git the checkout would be an archive, and the check installs from a git URL.
      - run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates git
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: tools/release/make
      - name: Hold the tag to the packages' version
        run: ls "build-release/dist/gputrace-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - run: tools/release/check
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build-release/dist
          if-no-files-found: error

  publish:
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
