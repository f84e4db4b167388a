# `make docs` builds the site with Zensical. Neither building nor reading it uses the network.
site_name: tune-almen
site_dir: build/site
use_directory_urls: false  # So the pages open from the disk, with no server.

exclude_docs: |
  *.py
  __pycache__/
  /tutorial/*/
  /tutorial/predictions.csv

theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false  # The source is parsed and never imported, so torch stays unloaded.
            docstring_section_style: list
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            filters: ["!^_"]

nav:
  - Start: index.md
  - Tutorial: tutorial/index.md
  - How-to guides:
      - how-to/train.md
      - how-to/two-weeks.md
      - how-to/features.md
      - how-to/choose-settings.md
      - how-to/resume.md
      - how-to/combine.md
      - how-to/predict.md
      - how-to/abstain.md
      - how-to/evaluate.md
      - how-to/suggest.md
      - how-to/retrain.md
      - how-to/distil.md
      - how-to/export.md
      - how-to/serve.md
      - how-to/python.md
      - how-to/trackers.md
      - how-to/callbacks.md
      - how-to/storage.md
      - how-to/clusters.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/sources.md
      - reference/data.md
      - reference/features.md
      - reference/kinds.md
      - reference/abstaining.md
      - reference/tasks.md
      - reference/backbones.md
      - reference/hardware.md
      - reference/reports.md
      - reference/run-folder.md
      - reference/safety.md
      - reference/faults.md
      - reference/quality.md
      - reference/evidence.md
      - reference/results.md
      - reference/performance.md
      - reference/tested.md
  - Explanation:
      - explanation/score.md
      - explanation/automatic.md
      - explanation/long-texts.md
      - explanation/search.md
      - explanation/training.md
      - explanation/ensembles.md
      - explanation/storage.md
      - architecture.md
