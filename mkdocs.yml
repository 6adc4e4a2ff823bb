site_name: reed_jax
site_description: Knowledge graph models in JAX, with guarantees on their errors
use_directory_urls: false # so that site/index.html also opens from a disk
docs_dir: build/site-source # written by scripts/site_pages.py

theme:
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            line_length: 88
            members: false
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start: index.md
  - For researchers:
      - The layer, and your own models: own-models.md
      - Methods: methods.md
      - RAMP on the query: query-ramp.md
      - Bounds and certificates: bounds.md
      - Sweeps: sweeps.md
  - For curators:
      - Curating a graph: curating.md
      - Auditing candidates: audit.md
      - Data files: files.md
  - To look up:
      - Results: results.md
      - Proofs: proofs.md
      - Reference: reference.md
      - Changelog: changelog.md
  - API:
      - Options: api/option-tables.md
      - reed_jax: api/reed_jax.md
      - reed_jax.linen: api/reed_jax.linen.md
      - reed_jax.nnx: api/reed_jax.nnx.md
      - reed_jax.extend: api/reed_jax.extend.md
      - reed_jax.bounds: api/reed_jax.bounds.md
      - reed_jax.certificates: api/reed_jax.certificates.md
      - reed_jax.options: api/reed_jax.options.md
      - reed_jax.io: api/reed_jax.io.md
  - Development:
      - Contributing: contributing.md
      - Architecture: architecture.md
