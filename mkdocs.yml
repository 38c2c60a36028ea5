site_name: Tack
site_description: Kernels in Python syntax, compiled for CPUs and GPUs
site_dir: out/site
use_directory_urls: false  # So that the site also opens from a folder, with no server.

nav:
  - Getting started: index.md
  - gallery.md
  - Coming from Numba, Taichi or Warp: coming-from.md
  - Kernels:
      - language.md
      - checks.md
      - structs.md
      - device-classes.md
      - workgroups.md
      - accuracy.md
      - debugging.md
      - typing.md
  - Arrays and algorithms:
      - arrays.md
      - arithmetic.md
      - exchange.md
      - algorithms.md
      - libraries.md
      - linalg.md
  - Meshes and MPI:
      - meshes.md
      - mesh-files.md
      - mesh-filters.md
      - mesh-modelling.md
      - mesh-analysis.md
      - mesh-expressions.md
      - mesh-tracing.md
      - mesh-pieces.md
      - mpi.md
  - Running:
      - devices.md
      - runtime.md
      - graphs.md
      - performance.md
  - Inside Tack:
      - architecture.md
      - extending.md
      - contributing.md
      - vendor-faults.md
  - Reference:  # The hooks add a page for each module.
      - glossary.md
      - api.md
  - Changelog: repository/CHANGELOG.md

not_in_nav: /repository/

hooks:
  - scripts/manual/hooks.py

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# This theme comes with MkDocs and has its own fonts, so the site loads nothing from the network.
theme:
  name: readthedocs
  highlightjs: false  # It would load from the network, so Pygments colours the code instead.
  navigation_depth: 3

extra_css: [site.css]  # The hooks add it.

markdown_extensions:
  - attr_list
  - codehilite: { guess_lang: false }
  - toc: { permalink: true, toc_depth: 3 }
