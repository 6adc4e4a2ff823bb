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
  - Terms: terms.md
  - For researchers:
      - Your own models: own-models.md
      - RAMP on the query: query-ramp.md
      - Methods: methods.md
      - Sweeps: sweeps.md
      - Reading a bound: bounds.md
      - The measured bound: measured-bound.md
      - The paper's study: study.md
  - For curators:
      - Your own graph: your-graph.md
      - The judge: judge.md
      - Auditing candidates: audit.md
      - Data files: files.md
      - Accuracy: accuracy.md
  - Proofs:
      - The margin bound: margin-bound.md
      - The certificates: certificates-proofs.md
  - Running it:
      - Performance: performance.md
      - Installing, Colab, GPUs and TPUs: accelerators.md
      - Saved models: saved-models.md
      - Upgrading: upgrading.md
  - API:
      - By task: api.md
      - Options: reference/option-tables.md
      - reed_jax: reference/reed_jax.md
      - reed_jax.linen: reference/reed_jax.linen.md
      - reed_jax.nnx: reference/reed_jax.nnx.md
      - reed_jax.extend: reference/reed_jax.extend.md
      - reed_jax.bounds: reference/reed_jax.bounds.md
      - reed_jax.certificates: reference/reed_jax.certificates.md
      - reed_jax.options: reference/reed_jax.options.md
      - reed_jax.io: reference/reed_jax.io.md
  - Development:
      - Contributing: contributing.md
      - Architecture: architecture.md
