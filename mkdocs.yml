site_name: minifw
hooks:
  - docs/tools/site_pages.py
exclude_docs: tools/
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the web
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav: # the hook adds the API reference
  - Home: index.md
  - Using it:
      - installing.md
      - pytorch.md
      - libraries.md
      - data.md
      - vision.md
      - checkpoints.md
      - debugging.md
      - additions.md
  - Gradients:
      - transforms.md
      - gradcheck.md
      - testing.md
  - Speed:
      - performance.md
      - compile.md
      - gpu.md
      - mixed-precision.md
      - distributed.md
  - Inside:
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
  - Reference:
      - ops.md
