# `make docs` gathers the pages in build/manual, so that their links work both here and in the repository.
site_name: raydbg
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
strict: true
theme:
  name: mkdocs
  highlightjs: false # It would be loaded from the network.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # As GitHub names its anchors.
nav:
  - Start: README.md
  - How to:
      - docs/breakpoint.md
      - docs/stuck.md
      - docs/slow.md
      - docs/memory.md
      - docs/crashed.md
      - docs/nan.md
      - docs/no-restart.md
      - docs/fix.md
      - docs/editors.md
      - docs/sharing.md
  - Clusters:
      - docs/slurm.md
      - docs/containers.md
      - docs/team.md
      - docs/troubleshooting.md
      - deploy/README.md
  - Reference:
      - docs/reference.md
      - docs/prompt.md
      - docs/snapshots.md
      - docs/frameworks.md
      - docs/security.md
      - docs/reliability.md
      - docs/performance.md
      - docs/comparison.md
      - CHANGELOG.md
  - Developing:
      - CONTRIBUTING.md
      - docs/architecture.md
      - docs/protocol.md
